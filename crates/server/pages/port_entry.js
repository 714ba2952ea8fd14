// Leads into a preview. If the browser ignores the header `Connection-Allowlist`, the user has to agree first.
const CONSENT = "chital-preview-consent";

/** A browser that obeys the header drops the servers that a connection is given. This one is never opened. */
function isIsolated() {
  const iceServers = [{ urls: "stun:probe.invalid" }];
  return new RTCPeerConnection({ iceServers }).getConfiguration().iceServers?.length === 0;
}

/**
 * Either test throws in a browser that has its feature turned off.
 * @param {() => unknown} test
 */
function holds(test) {
  try {
    return Boolean(test());
  } catch {
    return false;
  }
}

if (holds(isIsolated) || holds(() => sessionStorage.getItem(CONSENT))) {
  location.replace("/");
} else {
  document.querySelector("main")?.removeAttribute("hidden");
  document.querySelector("button")?.addEventListener("click", () => {
    holds(() => sessionStorage.setItem(CONSENT, "yes"));
    location.replace("/");
  });
}

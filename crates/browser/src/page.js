// Reads a document and works its controls. It runs in an isolated world of every frame, which the page's own scripts
// can neither see nor change. Each function of `chital` returns plain data, or `{ error }` for the model to read.
(() => {
  if ("chital" in globalThis) return;

  const SKIPPED = new Set(["head", "script", "style", "template", "noscript", "datalist"]);
  const ROLES = new Set(
    "button checkbox combobox link menuitem menuitemcheckbox menuitemradio option radio searchbox slider spinbutton switch tab textbox treeitem".split(
      " ",
    ),
  );
  /** A control with one of these in it is read as a container, so that each gets its own reference. */
  const CONTROLS = [
    "a, button, input, select, textarea, iframe, li, [onclick]",
    ...[...ROLES].map((it) => `[role=${it}]`),
  ].join();
  const BUTTON_TYPES = new Set(["button", "submit", "reset", "image"]);
  const TEXT_TYPES = new Set(["text", "search", "email", "url", "tel"]);
  /** Inputs that take no text from the keyboard, with a value that each accepts. */
  const PICKERS = new Map([
    ["date", "2026-01-31"],
    ["time", "13:30"],
    ["datetime-local", "2026-01-31T13:30"],
    ["month", "2026-01"],
    ["week", "2026-W05"],
    ["color", "#ff8800"],
    ["range", "50"],
  ]);
  const MAX_NAME = 200;
  const MAX_OPTIONS = 20;
  const MAX_CHARACTERS = 5_000_000;
  const MAX_ROW = 2000;

  /** @type {WeakMap<Element, number>} */
  const references = new WeakMap();
  /** @type {Map<number, WeakRef<Element>>} */
  const elements = new Map();
  let nextReference = 1;
  /** The fields that have been edited since the user took over, with a number for each. @type {Map<Element, number>} */
  const edited = new Map();
  /** The fields that hold what the user typed. @type {WeakSet<Element>} */
  const concealed = new WeakSet();
  /** Tells this document from the others of its tab. */
  const documentId = String(Math.random());

  /** @param {Element} element */
  function referenceOf(element) {
    let reference = references.get(element);
    if (reference === undefined) {
      reference = nextReference++;
      references.set(element, reference);
      elements.set(reference, new WeakRef(element));
    }
    return reference;
  }

  /** The children as they are rendered, through shadow roots and slots. @param {Element} element @returns {Iterable<Node>} */
  function childrenOf(element) {
    if (element instanceof HTMLSlotElement && element.assignedNodes().length) return element.assignedNodes();
    if (element instanceof HTMLDetailsElement && !element.open) return element.querySelectorAll(":scope > summary");
    return (element.shadowRoot ?? element).childNodes;
  }

  /** @param {Element} element */
  function parentOf(element) {
    const root = element.getRootNode();
    return element.assignedSlot ?? element.parentElement ?? (root instanceof ShadowRoot ? root.host : null);
  }

  /** @param {string} text */
  function oneLine(text, most = MAX_NAME) {
    const line = text.replace(/\s+/g, " ").trim();
    return line.length > most ? `${line.slice(0, most)}…` : line;
  }

  /** @param {Element} element */
  function isVisible(element) {
    return element.checkVisibility({ visibilityProperty: true });
  }

  /** The text within an element, without that of the fields in it. @param {Node} node @returns {string} */
  function textOf(node) {
    if (node instanceof Text) return node.data;
    if (!(node instanceof Element) || SKIPPED.has(node.localName) || node.matches("select, textarea")) return "";
    if (node instanceof HTMLImageElement) return ` ${node.alt} `;
    if (node instanceof SVGSVGElement) return ` ${node.ariaLabel ?? node.textContent} `;
    const { display } = getComputedStyle(node);
    if (display === "none" || concealed.has(node)) return "";
    const text = [...childrenOf(node)].map(textOf).join("");
    return display === "inline" && node.localName !== "br" ? text : ` ${text} `;
  }

  /** @param {Element} element @returns {HTMLLabelElement[]} */
  function labelsOf(element) {
    return "labels" in element && element.labels instanceof NodeList
      ? /** @type {HTMLLabelElement[]} */ ([...element.labels])
      : [];
  }

  /** What kind of control an element is, if it is one. @param {Element} element @param {boolean} hasOwnPointer */
  function roleOf(element, hasOwnPointer) {
    if (element instanceof HTMLInputElement) {
      return BUTTON_TYPES.has(element.type) ? "button" : TEXT_TYPES.has(element.type) ? "textbox" : element.type;
    }
    if (element instanceof HTMLSelectElement) return "select";
    if (element.matches("textarea, [contenteditable]:read-write")) return "textbox";
    const role = element.getAttribute("role") ?? "";
    if (ROLES.has(role)) return role;
    if (element.matches("a[href]")) return "link";
    if (element.matches("button, summary")) return "button";
    if (element.matches("html, body") || (element instanceof HTMLLabelElement && element.control)) return null;
    return hasOwnPointer || element.matches("[onclick], [aria-haspopup]") ? "clickable" : null;
  }

  /** @param {Element} element @param {string} content */
  function nameOf(element, content) {
    const root = /** @type {Document | ShadowRoot} */ (element.getRootNode());
    const named = (element.getAttribute("aria-labelledby") ?? "").split(" ").map((id) => root.getElementById(id));
    const candidates = [
      named.map((label) => label?.textContent ?? "").join(" "),
      element.ariaLabel,
      labelsOf(element).map(textOf).join(" "),
      element instanceof HTMLInputElement && BUTTON_TYPES.has(element.type) ? element.value || element.alt : content,
      ...["title", "placeholder", "name", "id"].map((name) => element.getAttribute(name)),
      // An icon often has no other name than its class.
      oneLine(element.querySelector("[class]")?.getAttribute("class") ?? element.getAttribute("class") ?? "", 40),
    ];
    return oneLine(candidates.find((name) => name?.trim()) ?? "");
  }

  /** @param {Element} element */
  function valueOf(element) {
    if (element instanceof HTMLSelectElement) return [...element.selectedOptions].map((it) => it.label).join(", ");
    if (element instanceof HTMLTextAreaElement) return element.value;
    if (element instanceof HTMLInputElement) {
      if (element.type === "file") return [...(element.files ?? [])].map((file) => file.name).join(", ");
      if (element.type === "password") return element.value && "••••";
      return BUTTON_TYPES.has(element.type) || ["checkbox", "radio"].includes(element.type) ? "" : element.value;
    }
    return element instanceof HTMLElement && element.isContentEditable
      ? element.innerText
      : (element.ariaValueNow ?? "");
  }

  /** Such as `[textbox 4: Email = "ada@example.com" (required)]`. @param {Element} element @param {string} role @param {string} name */
  function describe(element, role, name) {
    const value = oneLine(valueOf(element), 1000);
    const shown = !value ? "" : concealed.has(element) ? " = (typed by the user)" : ` = "${value}"`;
    /** @type {[string, string][]} */
    const states = [
      ["checked", "input:checked, [aria-checked=true]"],
      ["selected", "[aria-selected=true], [aria-pressed=true], [aria-current=page]"],
      ["expanded", "[aria-expanded=true], details[open] > summary"],
      ["collapsed", "[aria-expanded=false], details:not([open]) > summary"],
      ["disabled", ":disabled, [aria-disabled=true]"],
      ["required", ":required"],
    ];
    const notes = states.filter(([, selector]) => element.matches(selector)).map(([state]) => state);
    if ("validationMessage" in element && element.matches(":user-invalid"))
      notes.push(`invalid: ${element.validationMessage}`);
    if (element instanceof HTMLSelectElement) notes.push(`options: ${listOptions(element)}`);
    return `[${role} ${referenceOf(element)}${name && `: ${name}`}${shown}${notes.length ? ` (${notes.join(", ")})` : ""}]`;
  }

  /** @param {HTMLSelectElement} select */
  function listOptions(select, most = MAX_OPTIONS) {
    const labels = [...select.options].filter((option) => !option.disabled).map((option) => oneLine(option.label, 80));
    return labels.slice(0, most).join(" / ") + (labels.length > most ? ` / ${labels.length - most} more` : "");
  }

  /** Pages hide these controls, and show a label or a button in their place. @param {Element} element */
  function isReplacedControl(element) {
    if (!(element instanceof HTMLInputElement)) return false;
    return (
      element.type === "file" || (["checkbox", "radio"].includes(element.type) && labelsOf(element).some(isVisible))
    );
  }

  /** Whether a box has no room, and cuts off what is in it. @param {Element} element @param {CSSStyleDeclaration} style */
  function isCollapsed(element, style) {
    if (style.overflowY !== "hidden" || element.clientHeight > 0 || element.scrollHeight === 0) return false;
    return !element.matches("html, body, input") && !element.querySelector("input[type=file]");
  }

  /** @param {Element} element */
  function isFrame(element) {
    return (
      element.matches("iframe, frame") && element.clientWidth > 20 && element.clientHeight > 20 && isVisible(element)
    );
  }

  /** The rendered document as lines of text. A number stands for the content of the frame with that reference. */
  function readLines() {
    /** @type {(string | number)[]} */
    const lines = [];
    let line = "";
    let prefix = "";
    let characters = 0;
    const endLine = () => {
      const text = line.replace(/\s+/g, " ").trim();
      line = "";
      if (!text) return;
      lines.push((prefix + text).toWellFormed());
      characters += text.length;
      prefix = "";
    };
    // An open dialog comes first, since nothing else can be used until it is closed.
    const dialogs = [...document.querySelectorAll("dialog:modal, [aria-modal=true]")].filter(isVisible).slice(-1);

    /** @typedef {{ style: CSSStyleDeclaration, isInRow?: boolean, isLabel?: boolean }} Context */
    /** @param {Element} element @param {Context} context */
    function visitChildren(element, context) {
      const isShown = context.style.visibility === "visible" && !context.isLabel;
      const keepsLines = context.style.whiteSpace.startsWith("pre") && !context.isInRow;
      for (const child of childrenOf(element)) {
        if (characters > MAX_CHARACTERS) return;
        if (child instanceof Element && !dialogs.includes(child)) visit(child, context);
        if (!(child instanceof Text) || !isShown) continue;
        (keepsLines ? child.data.split("\n") : [child.data]).forEach((text, index) => {
          if (index > 0) endLine();
          line += text;
        });
      }
    }

    /** @param {Element} element @param {Context} outer */
    function visit(element, outer) {
      if (SKIPPED.has(element.localName)) return;
      const style = getComputedStyle(element);
      const isShown = (style.display !== "none" && style.visibility === "visible") || isReplacedControl(element);
      if ((style.display === "none" && !isShown) || isCollapsed(element, style)) return;
      const isBeside =
        outer.isInRow || (outer.style.display.endsWith("flex") && outer.style.flexDirection.startsWith("row"));
      const isInline = /^(inline|contents|none|ruby|math)/.test(style.display) && element.localName !== "br";
      const separate = () => (isInline ? undefined : isBeside ? (line += " ") : endLine());
      const context = { ...outer, style };

      separate();
      if (isFrame(element)) {
        endLine();
        lines.push(referenceOf(element));
        return;
      }
      const hasOwnPointer =
        style.cursor === "pointer" && (outer.style.cursor !== "pointer" || element.matches("a, li"));
      const role = isShown ? roleOf(element, hasOwnPointer) : null;
      if (role && !addControl(element, role, context)) return separate();
      if (element.matches("img, svg, canvas, video")) {
        const name = oneLine(element.getAttribute("alt") ?? element.ariaLabel ?? "");
        const kind = element.matches("img, svg") ? "image" : element.localName;
        if (isShown && (name || kind !== "image")) line += ` [${kind}${name && `: ${name}`}] `;
        if (!(element instanceof SVGSVGElement)) return separate();
      }
      if (element instanceof HTMLLabelElement && element.control) {
        context.isLabel = isVisible(element.control) || isReplacedControl(element.control);
      }
      if (element.matches("tr, [role=row]")) {
        // A table that lays out a whole page is read like any other block.
        context.isInRow = !element.querySelector("table") && (element.textContent ?? "").trim().length < MAX_ROW;
      }
      const isCell = outer.isInRow && element.matches("td, th, [role$=cell], [role$=header]");
      if (isCell && !element.previousElementSibling) line += "| ";
      const mark = /^h[1-6]$/.test(element.localName)
        ? "#".repeat(Number(element.localName[1]))
        : style.display === "list-item"
          ? "-"
          : "";
      if (mark && !line.trim()) prefix = `${mark} `;
      visitChildren(element, context);
      if (isCell) line += " |";
      if (mark && !outer.isInRow && !isInline) endLine();
      if (mark && !line.trim()) prefix = "";
      separate();
    }

    /** Returns whether the control's content has yet to be read. @param {Element} element @param {string} role @param {Context} context */
    function addControl(element, role, context) {
      const isField = element.matches("input, select, textarea, :read-write");
      const content = isField ? "" : oneLine(textOf(element), MAX_NAME + 1);
      const isContainer = !isField && (content.length > MAX_NAME || element.querySelector(CONTROLS) !== null);
      const control = describe(
        element,
        role,
        isContainer ? oneLine(element.ariaLabel ?? "") : nameOf(element, content),
      );
      line += context.style.display === "inline" ? control : ` ${control} `;
      return isContainer;
    }

    const root = document.documentElement;
    if (!root) return lines;
    const outer = { style: getComputedStyle(root) };
    for (const dialog of dialogs) {
      lines.push("<dialog>");
      visit(dialog, outer);
      endLine();
      lines.push("</dialog>");
    }
    visit(root, outer);
    endLine();
    if (characters > MAX_CHARACTERS) lines.push("[The rest of the page is too long to read.]");
    return lines;
  }

  /** The rendered document as HTML, in pieces, with numbers for frames as in `readLines`. */
  function readHtml() {
    /** @type {(string | number)[]} */
    const pieces = [];
    let html = "";
    /** @param {string} text */
    const escape = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll('"', "&quot;");
    /** @param {Node} node */
    function visit(node) {
      if (html.length > 4 * MAX_CHARACTERS) return;
      if (node instanceof Text) html += escape(node.data);
      if (!(node instanceof Element) || SKIPPED.has(node.localName) || concealed.has(node)) return;
      if (isFrame(node)) {
        pieces.push(html.toWellFormed(), referenceOf(node));
        html = "";
      } else if (getComputedStyle(node).display !== "none") {
        const tag = node.matches("html, body, frameset") ? "div" : node.localName;
        html += `<${tag}`;
        for (const { name, value } of node.attributes) {
          const isAddress = ["href", "src"].includes(name) && URL.canParse(value, node.baseURI);
          if (name !== "value") html += ` ${name}="${escape(isAddress ? new URL(value, node.baseURI).href : value)}"`;
        }
        html += ">";
        for (const child of node instanceof HTMLDetailsElement ? node.childNodes : childrenOf(node)) visit(child);
        if (tag !== "br") html += `</${tag}>`;
      }
    }
    if (document.documentElement) visit(document.documentElement);
    return [...pieces, html.toWellFormed()];
  }

  /** @param {() => (string | number)[]} read @returns {(first: number) => object} */
  const reading = (read) => (first) => {
    nextReference = Math.max(nextReference, first);
    const parts = read();
    return {
      parts,
      next_reference: nextReference,
      document: documentId,
      title: document.title.toWellFormed(),
      url: location.href,
    };
  };

  /** @param {number} reference */
  function find(reference) {
    const element = elements.get(reference)?.deref();
    return element?.isConnected ? element : null;
  }

  /**
   * @template {unknown[]} Arguments
   * @param {(element: Element, ...rest: Arguments) => object} act
   * @returns {(reference: number, ...rest: Arguments) => object}
   */
  const onElement =
    (act) =>
    (reference, ...rest) => {
      const element = find(reference);
      if (!element) return { error: `${reference} is no longer on the page` };
      if (element.matches(":disabled, [aria-disabled=true]"))
        return { error: `${reference} is disabled`, may_pass: true };
      return act(element, ...rest);
    };

  /** @param {number} x @param {number} y */
  function elementAt(x, y) {
    let found = document.elementFromPoint(x, y);
    for (let inner; (inner = found?.shadowRoot?.elementFromPoint(x, y)) && inner !== found;) found = inner;
    return found;
  }

  /** @param {Element} outer @param {Element | null} inner */
  function contains(outer, inner) {
    while (inner && inner !== outer) inner = parentOf(inner);
    return inner === outer;
  }

  /** Scrolls to an element, and finds a point of this frame at which a click reaches it. @param {Element} element */
  function locate(element) {
    const targets = [element, ...labelsOf(element)];
    let cover = null;
    for (const target of targets) {
      for (const block of /** @type {const} */ (["nearest", "center"])) {
        target.scrollIntoView({ block, inline: block, behavior: "instant" });
        for (const { left, right, top, bottom } of target.getClientRects()) {
          const x = (Math.max(left, 0) + Math.min(right, innerWidth)) / 2;
          const y = (Math.max(top, 0) + Math.min(bottom, innerHeight)) / 2;
          const hit = right > left && bottom > top ? elementAt(x, y) : null;
          // A link in a label would be followed, in place of the label's control being clicked.
          if (contains(target, hit) && (target === element || !hit?.closest("a[href]"))) return { x, y };
          cover ??= hit && !contains(hit, target) ? hit : null;
        }
      }
    }
    const problem = cover ? `is covered by <${cover.localName}> "${oneLine(textOf(cover), 80)}"` : "is not visible";
    return { error: `${referenceOf(element)} ${problem}`.toWellFormed(), may_pass: true };
  }

  /** @param {Element} element */
  function announceChange(element) {
    element.dispatchEvent(new Event("input", { bubbles: true, composed: true }));
    element.dispatchEvent(new Event("change", { bubbles: true }));
  }

  /** Selects a field's content so that typing replaces it, or sets a field that takes no typing. @param {Element} element @param {string} text */
  function prepareTyping(element, text) {
    const field = element.matches(":read-write, input") ? element : element.querySelector(":read-write");
    const example = field instanceof HTMLInputElement && PICKERS.get(field.type);
    if (!(field instanceof HTMLElement) || !(example || field.matches(":read-write"))) {
      const advice =
        element instanceof HTMLSelectElement ? "use browser_select" : "click it, if it opens a field or a list";
      return { error: `${referenceOf(element)} takes no text; ${advice}` };
    }
    field.focus();
    if (example && field instanceof HTMLInputElement) {
      field.value = text;
      if (text && !field.value) return { error: `${referenceOf(element)} takes a value such as ${example}` };
      announceChange(field);
      return { is_set: true };
    }
    if (!field.matches(":focus"))
      return { error: `${referenceOf(element)} cannot be focused; is it hidden, or behind a dialog?`, may_pass: true };
    if (field instanceof HTMLInputElement || field instanceof HTMLTextAreaElement) field.select();
    else getSelection()?.selectAllChildren(field);
    return { is_set: false };
  }

  /** @param {Element} element @param {string[]} wanted */
  function select(element, wanted) {
    const reference = referenceOf(element);
    if (!(element instanceof HTMLSelectElement))
      return { error: `${reference} is not a select; click it, and then its option` };
    if (wanted.length > 1 && !element.multiple) return { error: `${reference} takes one option` };
    const options = [...element.options].filter((option) => !option.disabled);
    const chosen = new Set();
    for (const name of wanted) {
      const similar = options.filter((it) => it.label.toLowerCase().includes(name.trim().toLowerCase()));
      const option =
        options.find((it) => oneLine(it.label) === oneLine(name)) ??
        options.find((it) => it.value === name) ??
        (similar.length === 1 ? similar[0] : null);
      if (!option)
        return {
          error: `${reference} has no option "${oneLine(name)}". It has: ${listOptions(element, 300)}`.toWellFormed(),
        };
      chosen.add(option);
    }
    for (const option of element.options) option.selected = chosen.has(option);
    announceChange(element);
    return {};
  }

  /** Scrolls the nearest area around an element that can scroll. @param {Element | null} start @param {string} direction */
  function scroll(start, direction) {
    const canScroll = (/** @type {Element} */ it) =>
      it.scrollHeight > it.clientHeight + 1 && /auto|scroll/.test(getComputedStyle(it).overflowY);
    let area = start;
    while (area && !canScroll(area)) area = parentOf(area);
    // The body scrolls by itself only if the root has an overflow of its own.
    const isWindows = area === document.body && getComputedStyle(document.documentElement).overflow === "visible";
    if (!area || isWindows) area = document.scrollingElement ?? document.documentElement;
    const distance = ["top", "bottom"].includes(direction) ? area.scrollHeight : area.clientHeight * 0.9;
    area.scrollBy({ top: ["up", "top"].includes(direction) ? -distance : distance, behavior: "instant" });
    const range = area.scrollHeight - area.clientHeight;
    return { percent: range > 1 ? Math.round((100 * area.scrollTop) / range) : null };
  }

  let hasMutated = false;
  const observer = new MutationObserver(() => {
    hasMutated = true;
    observer.disconnect();
  });

  /** Whether the document is still being parsed, and whether it has changed since the last call or is about to. */
  function activity() {
    // Menus and dialogs are shown or removed when their animation ends. A change of colour leads to nothing.
    const isAnimated = document.getAnimations().some((animation) => {
      const matters =
        !(animation instanceof CSSTransition) ||
        /opacity|transform|height|visibility/.test(animation.transitionProperty);
      return matters && animation.playState === "running" && animation.effect?.getComputedTiming().endTime !== Infinity;
    });
    const isChanging = hasMutated || isAnimated;
    hasMutated = false;
    observer.observe(document, { subtree: true, childList: true, attributes: true, characterData: true });
    return { is_loading: document.readyState === "loading", is_changing: isChanging };
  }

  /** The host listens only while the user is in control, to keep their words from the model. @param {Element} field */
  function reportEdit(field) {
    const value = "value" in field ? String(field.value) : (field.textContent ?? "");
    Reflect.get(globalThis, "chitalTyped")?.(JSON.stringify([String(edited.get(field)), value.toWellFormed()]));
  }

  // A field that formats what is typed cancels the key and sets its own value, so `input` alone would miss it.
  for (const type of ["keydown", "beforeinput", "paste", "input", "keyup", "focusout"]) {
    const listener = (/** @type {Event} */ event) => {
      const field = event.composedPath()[0];
      if (!event.isTrusted || !(field instanceof HTMLElement) || !field.matches(":read-write")) return;
      const isEdit =
        event instanceof KeyboardEvent ? type === "keydown" && event.key.length === 1 : type !== "focusout";
      if (isEdit && !edited.has(field)) edited.set(field, Math.random());
      if (edited.has(field) && ["input", "keyup", "focusout"].includes(type)) reportEdit(field);
    };
    addEventListener(type, listener, { capture: true });
  }

  const chital = {
    element: find,
    lines: reading(readLines),
    html: reading(readHtml),
    locate: onElement(locate),
    prepareTyping: onElement(prepareTyping),
    select: onElement(select),
    isFileInput: onElement((element) => ({ is_file_input: element.matches("input[type=file]") })),
    scrollElement: onElement(scroll),
    scrollPage: (/** @type {string} */ direction) => scroll(elementAt(innerWidth / 2, innerHeight / 2), direction),
    activity,
    forgetEdits: () => edited.clear(),
    concealEdits() {
      for (const field of edited.keys()) {
        reportEdit(field);
        concealed.add(field);
        if (field instanceof HTMLElement) field.style.setProperty("-webkit-text-security", "disc", "important");
      }
    },
    readStorage: () => ({ origin: location.origin, entries: { ...localStorage } }),
    writeStorage: (/** @type {Record<string, string>} */ entries) =>
      Object.entries(entries).forEach(([key, value]) => localStorage.setItem(key, value)),
  };
  Object.assign(globalThis, { chital });
})();

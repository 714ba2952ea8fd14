#!/usr/bin/env bash
# Usage, as root: kubernetes-cluster.sh PROGRAMS ARCHIVE CHITAL COMMAND...
#
# Runs COMMAND beside a cluster of one node, with the Helm chart installed and no replicas. All of it lives in namespaces
# of its own, reaches no network, and ends with COMMAND. PROGRAMS is a folder with Kubernetes, etcd and helm. The pods'
# image is ARCHIVE, from test-image.sh, and the binary CHITAL.
#
# COMMAND gets an admin's KUBECONFIG, and in CHITAL_TEST_KUBERNETES settings for the chart's own service account.
set -euo pipefail

scripts=$(dirname "$(readlink -f "$0")")
if [ $$ != 1 ]; then
  "$scripts/test-image.sh" "$2"
  CHITAL_TEST_FOLDER=$(mktemp -d /tmp/chital-cluster.XXXXXX)
  export CHITAL_TEST_FOLDER
  trap 'rm -rf --one-file-system "$CHITAL_TEST_FOLDER"' EXIT
  unshare --net --mount --pid --fork --mount-proc --kill-child "$0" "$@"
  exit
fi

folder=$CHITAL_TEST_FOLDER archive=$(readlink -f "$2") chital=$(readlink -f "$3") api=10.96.0.1 node=10.200.0.1
architecture=$(dpkg --print-architecture)
PATH=$PATH:/usr/sbin
PATH=$(readlink -f "$1"):$PATH
export KUBECONFIG=$folder/kubeconfig HELM_CACHE_HOME=$folder/helm HELM_CONFIG_HOME=$folder/helm
unset {HTTP,HTTPS,ALL}_PROXY {http,https,all}_proxy
shift 3
pushd "$folder" > /dev/null

await() {
  for _ in $(seq 600); do
    "$@" &> /dev/null && return
    sleep 0.3
  done
  echo "The cluster did not start: \`$*\` still fails." >&2
  tail ./*.log >&2
  exit 1
}

make_image() {
  mkdir -p image layer/usr/local/bin
  chmod -R 755 layer
  install -m 755 "$chital" layer/usr/local/bin/chital
  tar -C layer -cf image/chital.tar usr
  ln -s "$archive" image/system.tar
  digest() { sha256sum "$1" | cut -d ' ' -f 1; }
  # As it stands it only waits, which also makes it fit to hold a pod's namespaces.
  cat > image/config.json << JSON
{"architecture": "$architecture", "os": "linux",
 "config": {"Env": ["PATH=/usr/local/bin:/usr/bin:/bin"], "Entrypoint": ["/usr/bin/sleep", "infinity"]},
 "rootfs": {"type": "layers", "diff_ids": ["sha256:$(digest image/system.tar)", "sha256:$(digest image/chital.tar)"]}}
JSON
  echo '[{"Config": "config.json", "RepoTags": ["localhost/chital:test"], "Layers": ["system.tar", "chital.tar"]}]' > image/manifest.json
  tar -C image --dereference -c manifest.json config.json system.tar chital.tar | ctr --namespace k8s.io images import - > /dev/null
  rm -r image layer
}

start_control_plane() {
  openssl genrsa -out accounts.key 2048 2> /dev/null
  local token
  token=$(openssl rand -hex 16)
  echo "$token,admin,1,system:masters" > tokens.csv
  etcd --data-dir etcd --unsafe-no-fsync &> etcd.log &
  kube-apiserver --etcd-servers http://127.0.0.1:2379 --bind-address $api --secure-port 443 --advertise-address $api \
    --cert-dir certs --token-auth-file tokens.csv --authorization-mode RBAC --service-cluster-ip-range $api/24 \
    --service-account-key-file accounts.key --service-account-signing-key-file accounts.key --service-account-issuer test \
    --endpoint-reconciler-type none --kubelet-preferred-address-types InternalIP &> api.log &
  await test -s certs/apiserver.crt
  {
    kubectl config set-cluster test --server https://$api --certificate-authority "$folder/certs/apiserver.crt"
    kubectl config set-credentials admin --token "$token"
    kubectl config set-context test --cluster test --user admin
    kubectl config use-context test
  } > /dev/null
  await kubectl get --raw /readyz
  kube-controller-manager --kubeconfig kubeconfig --leader-elect=false --secure-port 0 --root-ca-file certs/apiserver.crt &> controllers.log &
  kube-scheduler --kubeconfig kubeconfig --leader-elect=false --secure-port 0 &> scheduler.log &
}

# Nothing here enforces a NetworkPolicy. In its place, pods have no route out, but for those of the RuntimeClass `open`.
start_runtime() {
  network() {
    mkdir "$1"
    cat > "$1/pods.conflist" << JSON
{"cniVersion": "0.3.1", "name": "$1", "plugins": [{"type": "ptp", "ipam": {"type": "host-local", "subnet": "$2", "routes": $3}}]}
JSON
  }
  network closed 10.201.0.0/16 '[]'
  network open 10.202.0.0/16 '[{"dst": "0.0.0.0/0"}]'
  cat > containerd.toml << TOML
version = 2
root = "$folder/containerd"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/chital:test"
restrict_oom_score_adj = true
cni = {bin_dir = "/usr/lib/cni", conf_dir = "$folder/closed"}
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes]
runc = {runtime_type = "io.containerd.runc.v2"}
open = {runtime_type = "io.containerd.runc.v2", cni_conf_dir = "$folder/open"}
TOML
  containerd --config containerd.toml &> containerd.log &
  await ctr version
}

start_kubelet() {
  # The kubelet would set these for the whole machine. It is shown files of its own in their place.
  local setting file
  for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    file=$(mktemp -p "$folder")
    echo "${setting#*=}" > "$file"
    mount --bind "$file" "/proc/sys/${setting%=*}"
  done
  cat > kubelet.yaml << YAML
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
address: $node
cgroupDriver: cgroupfs
cgroupsPerQOS: false
enforceNodeAllocatable: []
failCgroupV1: false
failSwapOn: false
oomScoreAdj: 0
makeIPTablesUtilChains: false
resolvConf: ""
evictionHard: {memory.available: 100Mi}
imageGCHighThresholdPercent: 100
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
YAML
  kubelet --config kubelet.yaml --kubeconfig kubeconfig --root-dir "$folder/kubelet" --cert-dir kubelet-certs \
    --hostname-override node --node-ip $node &> kubelet.log &
  await kubectl wait --for condition=Ready node/node --timeout 0
}

install_chart() {
  local chart=$scripts/../deploy/helm/chital
  local values=(--set "image.repository=localhost/chital,image.tag=test,image.pullPolicy=Never,secretName=chital")
  helm lint --strict --quiet "$chart" "${values[@]}"
  kubectl create namespace chital > /dev/null
  kubectl label namespace chital pod-security.kubernetes.io/{enforce,warn}=restricted > /dev/null
  helm install chital "$chart" --namespace chital "${values[@]}" --set server.replicas=0,worker.replicas=0 > /dev/null
  # With every option on, the API server must have nothing to say against it.
  helm template chital "$chart" --namespace chital "${values[@]}" --set 'image.pullSecrets={registry},sandboxes.quota.pods=9' \
    --set server.autoscaling.enabled=true,worker.autoscaling.enabled=true,worker.nodeSelector.pool=a \
    --set ingress.host=chital.example.com,ingress.className=a,ingress.tlsSecretName=tls \
    --set ingress.previewDomain=preview.example.com \
    --set-json 'worker.metricsFrom=[{"namespaceSelector": {}}]' --set-json 'worker.env=[{"name": "A", "value": "b"}]' |
    kubectl apply --server-side --force-conflicts --dry-run=server --validate=strict --warnings-as-errors --filename - > /dev/null
  echo '{"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "open"}, "handler": "open"}' |
    kubectl create --filename - > /dev/null
  kubectl --namespace chital create token chital --duration 6h > account.jwt
  await kubectl --namespace chital-sandboxes get serviceaccount default
}

# Stopped by the runtime, pods leave no cgroups behind.
stop_pods() {
  kubectl delete deployments,pods --namespace chital --all --timeout 30s &> /dev/null || true
  kubectl delete pods --namespace chital-sandboxes --all --timeout 30s &> /dev/null || true
}

ip link set lo up
ip address add $api/32 dev lo
ip address add $node/32 dev lo
# The kubelet and the runtime write to these, so the checkout must not lie in one.
for private in /run /var/log /var/lib /opt; do mount -t tmpfs tmpfs $private; done
start_runtime
make_image
start_control_plane
start_kubelet
install_chart
trap stop_pods EXIT
popd > /dev/null

CHITAL_TEST_KUBERNETES=$(
  kubectl --namespace chital get configmap chital --output 'jsonpath={.data.chital\.json}' |
    jq --compact-output --arg server https://$api --arg folder "$folder" \
      '.sandbox.kubernetes + {$server, token_file: "\($folder)/account.jwt", ca_file: "\($folder)/certs/apiserver.crt"}'
)
export CHITAL_TEST_KUBERNETES
"$@"

{{- range $role, $command := dict "server" "serve" "worker" "worker" }}
{{- $own := get $.Values $role }}
{{- $name := printf "%s-%s" (include "chital.name" $) $role }}
{{- $selector := printf "%s\napp.kubernetes.io/component: %s" (include "chital.selector" $) $role }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace }}
  labels: {{- include "chital.labels" $ | nindent 4 }}
spec:
  {{- if not $own.autoscaling.enabled }}
  replicas: {{ $own.replicas }}
  {{- end }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
  selector:
    matchLabels: {{- $selector | nindent 6 }}
  template:
    metadata:
      labels: {{- $selector | nindent 8 }}
      annotations:
        checksum/config: {{ include "chital.config" $ | sha256sum }}
        {{- with $own.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      serviceAccountName: {{ include "chital.name" $ }}
      enableServiceLinks: false
      # The drain, the pause before it, and time to hand over.
      terminationGracePeriodSeconds: {{ add (dig "server" "drain_seconds" 25 $.Values.config) 20 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      {{- with $.Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ . }}
        {{- end }}
      {{- end }}
      containers:
        - name: chital
          image: {{ include "chital.image" $ | quote }}
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          args: [{{ $command }}, --host, 0.0.0.0, --port, "2026", --json]
          ports:
            - {name: http, containerPort: 2026}
            {{- if eq $role "worker" }}
            - {name: attach, containerPort: {{ include "chital.attachPort" $ }}}
            {{- end }}
          envFrom:
            - secretRef:
                name: {{ required "set secretName to a Secret with DATABASE_URL and CHITAL_SECRET_KEY" $.Values.secretName }}
          env:
            - {name: CHITAL_CONFIG, value: /etc/chital/chital.json}
            # Below the volume's top, which is root's and open to all.
            - {name: CHITAL_HOME, value: /var/lib/chital/home}
            - {name: HOME, value: /tmp}
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            {{- with $own.env }}{{ toYaml . | nindent 12 }}{{ end }}
          # A worker tries a sandbox first.
          startupProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 2
            failureThreshold: {{ add (div (dig "sandbox" "kubernetes" "start_seconds" 300 $.Values.config) 2) 60 }}
          livenessProbe:
            httpGet: {path: /health, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /ready, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          {{- if eq $role "server" }}
          # Requests still come until every proxy has heard that the pod is going.
          lifecycle:
            preStop:
              exec: {command: [sleep, "5"]}
          {{- end }}
          resources: {{- toYaml $own.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/chital, readOnly: true}
            - {name: cache, mountPath: /var/lib/chital}
            - {name: tmp, mountPath: /tmp}
            {{- with $own.volumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
      volumes:
        - name: config
          configMap: {name: {{ include "chital.name" $ }}}
        - name: cache
          emptyDir: {sizeLimit: {{ $own.cacheSize }}}
        - name: tmp
          emptyDir: {}
        {{- with $own.volumes }}{{ toYaml . | nindent 8 }}{{ end }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- $selector | nindent 14 }}
      {{- range $key, $value := pick $own "nodeSelector" "tolerations" "affinity" }}
      {{- with $value }}
      {{ $key }}: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace }}
  labels: {{- include "chital.labels" $ | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- $selector | nindent 6 }}
{{- if $own.autoscaling.enabled }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace }}
  labels: {{- include "chital.labels" $ | nindent 4 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ $name }}}
  minReplicas: {{ $own.autoscaling.minReplicas }}
  maxReplicas: {{ $own.autoscaling.maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: {{ $own.autoscaling.cpuPercent }}}
    {{- with $own.autoscaling.metrics }}{{ toYaml . | nindent 4 }}{{ end }}
  # One at a time, since a worker that goes takes its sandboxes with it.
  behavior:
    scaleDown:
      stabilizationWindowSeconds: 600
      policies:
        - {type: Pods, value: 1, periodSeconds: 120}
{{- end }}
{{- end }}

apiVersion: v1
kind: Service
metadata:
  name: {{ include "chital.name" . }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "chital.labels" . | nindent 4 }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "chital.selector" . | nindent 4 }}
    app.kubernetes.io/component: server
  ports:
    - {name: http, port: {{ .Values.service.port }}, targetPort: http}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "chital.name" . }}-worker
  namespace: {{ .Release.Namespace }}
  labels: {{- include "chital.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "chital.selector" . | nindent 6 }}
      app.kubernetes.io/component: worker
  policyTypes: [Ingress]
  ingress:
    # Servers attach their users to the browsers, terminals and ports of a worker's threads.
    - from:
        - podSelector:
            matchLabels: {{- include "chital.selector" . | nindent 14 }}
              app.kubernetes.io/component: server
      ports:
        - port: attach
  {{- with .Values.worker.metricsFrom }}
    - from: {{- toYaml . | nindent 8 }}
      ports:
        - port: http
  {{- end }}
{{- with .Values.ingress }}
{{- if .host }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ include "chital.name" $ }}
  namespace: {{ $.Release.Namespace }}
  labels: {{- include "chital.labels" $ | nindent 4 }}
  annotations: {{- toYaml .annotations | nindent 4 }}
spec:
  {{- with .className }}
  ingressClassName: {{ . }}
  {{- end }}
  {{- if .tlsSecretName }}
  tls:
    - hosts: [{{ .host | quote }}]
      secretName: {{ .tlsSecretName }}
    {{- if .previewDomain }}
    - hosts: [{{ printf "*.%s" .previewDomain | quote }}]
      secretName: {{ .previewTlsSecretName | default .tlsSecretName }}
    {{- end }}
  {{- end }}
  rules:
    {{- range compact (list .host (empty .previewDomain | ternary "" (printf "*.%s" .previewDomain))) }}
    - host: {{ . | quote }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: {{ include "chital.name" $ }}
                port: {name: http}
    {{- end }}
{{- end }}
{{- end }}

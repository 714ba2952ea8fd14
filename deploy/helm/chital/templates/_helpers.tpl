{{- define "chital.name" -}}
{{ contains "chital" .Release.Name | ternary .Release.Name (printf "%s-chital" .Release.Name) | trunc 53 | trimSuffix "-" }}
{{- end }}

{{- define "chital.selector" -}}
app.kubernetes.io/name: chital
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "chital.labels" -}}
{{ include "chital.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "chital.image" -}}
{{ required "set image.repository to an image built from deploy/Dockerfile" .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{- define "chital.sandboxNamespace" -}}
{{- $name := dig "sandbox" "kubernetes" "namespace" "" .Values.config | default .Values.sandboxes.namespace | default (printf "%s-sandboxes" .Release.Name) }}
{{- if eq $name .Release.Namespace }}{{ fail "the sandboxes need a namespace of their own" }}{{ end }}
{{- $name }}
{{- end }}

{{- define "chital.attachPort" -}}
{{ dig "cluster" "attach_port" 2027 .Values.config | int }}
{{- end }}

{{- define "chital.config" -}}
{{- $name := include "chital.name" . }}
{{- $service := printf "%s.%s" $name .Release.Namespace }}
{{- $server := dict "allowed_hosts" (list $name $service (printf "%s.svc" $service) (printf "%s.svc.cluster.local" $service)) }}
{{- with .Values.ingress.host }}
{{- $scheme := empty $.Values.ingress.tlsSecretName | ternary "http" "https" }}
{{- $_ := set $server "public_url" (printf "%s://%s" $scheme .) }}
{{- with $.Values.ingress.previewDomain }}
{{- $_ := set $server "preview_url" (printf "%s://*.%s" $scheme .) }}
{{- end }}
{{- end }}
{{- $pods := dict "image" (include "chital.image" .) "image_pull_policy" .Values.image.pullPolicy "image_pull_secrets" .Values.image.pullSecrets "namespace" (include "chital.sandboxNamespace" .) }}
{{- $cluster := dict "attach_host" "$POD_IP" "attach_port" (include "chital.attachPort" . | int) }}
{{- mergeOverwrite (dict "server" $server "cluster" $cluster "sandbox" (dict "kubernetes" $pods)) (deepCopy .Values.config) | toPrettyJson }}
{{- end }}

{{- define "benchfleet.name" -}}
{{- ternary .Release.Name (printf "%s-benchfleet" .Release.Name) (contains "benchfleet" .Release.Name) | trunc 38 | trimSuffix "-" -}}
{{- end -}}

{{/* Arguments: the root context and a component name. */}}
{{- define "benchfleet.labels" -}}
app.kubernetes.io/name: benchfleet
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end -}}

{{/* Arguments: the root context and a Dockerfile target. */}}
{{- define "benchfleet.image" -}}
{{- $root := first . -}}
{{ $root.Values.image.prefix }}/{{ last . }}:{{ $root.Values.image.tag | default $root.Chart.AppVersion }}
{{- end -}}

{{- define "benchfleet.url" -}}
http://{{ include "benchfleet.name" . }}.{{ .Release.Namespace }}.svc:{{ .Values.service.port }}
{{- end -}}

{{- define "benchfleet.tokensSecretName" -}}
{{ .Values.tokens.existingSecret | default (printf "%s-tokens" (include "benchfleet.name" .)) }}
{{- end -}}

{{/* Arguments: an environment variable name, a Secret name and a key in that Secret. */}}
{{- define "benchfleet.secretEnvVar" -}}
- name: {{ index . 0 }}
  valueFrom:
    secretKeyRef: { name: {{ index . 1 | quote }}, key: {{ index . 2 }} }
{{- end -}}

{{/* Pod spec fields common to all pods. Service links would set variables that start with BENCHFLEET_. */}}
{{- define "benchfleet.podDefaults" -}}
automountServiceAccountToken: false
enableServiceLinks: false
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ . | quote }}
  {{- end }}
{{- end }}
{{- end -}}

{{/* Argument: the UID, which is also used as the GID. */}}
{{- define "benchfleet.restrictedSecurityContext" -}}
securityContext:
  runAsNonRoot: true
  runAsUser: {{ . }}
  runAsGroup: {{ . }}
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  capabilities: { drop: [ALL] }
  seccompProfile: { type: RuntimeDefault }
{{- end -}}

{{/* Arguments: the root context, a Secret name and keys. Reuses existing values; persists after an uninstall, like the data. */}}
{{- define "benchfleet.generatedSecret" -}}
{{- $root := first . -}}
{{- $existingData := (lookup "v1" "Secret" $root.Release.Namespace (index . 1)).data | default dict -}}
apiVersion: v1
kind: Secret
metadata:
  name: {{ index . 1 }}
  labels: {{- include "benchfleet.labels" (list $root "secret") | nindent 4 }}
  annotations: { helm.sh/resource-policy: keep }
data:
  {{- range slice . 2 }}
  {{ . }}: {{ get $existingData . | default (randAlphaNum 48 | b64enc) | quote }}
  {{- end }}
{{- end -}}

{{/* Arguments: the root context and a pool. Returns the pool merged over .Values.agent, as YAML. */}}
{{- define "benchfleet.poolWithDefaults" -}}
{{- mergeOverwrite (dict "enabled" true) (deepCopy (first .).Values.agent) (last .) | toYaml -}}
{{- end -}}

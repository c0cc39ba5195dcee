{{- if not .Values.tokens.existingSecret }}
{{ include "benchfleet.generatedSecret" (list . (include "benchfleet.tokensSecretName" .) "admin" "agent" "read") }}
{{- end }}

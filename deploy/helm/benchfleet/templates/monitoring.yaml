{{- $labels := include "benchfleet.labels" (list . "coordinator") | fromYaml }}
{{- if .Values.monitoring.serviceMonitor }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "benchfleet.name" . }}
  labels: {{ merge dict .Values.monitoring.labels $labels | toJson }}
spec:
  selector: { matchLabels: {{ toJson $labels }} }
  endpoints:
    - port: http
      authorization:
        credentials: { name: {{ include "benchfleet.tokensSecretName" . | quote }}, key: read }
{{- end }}
{{- if .Values.monitoring.rules }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "benchfleet.name" . }}
  labels: {{ merge dict .Values.monitoring.labels $labels | toJson }}
spec: {{- .Files.Get "alerts.yaml" | nindent 2 }}
{{- end }}

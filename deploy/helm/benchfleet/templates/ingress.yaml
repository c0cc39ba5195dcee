{{- with .Values.ingress }}
{{- if .enabled }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ include "benchfleet.name" $ }}
  labels: {{- include "benchfleet.labels" (list $ "coordinator") | nindent 4 }}
  annotations: {{ toJson .annotations }}
spec:
  {{- with .className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- if .tlsSecret }}
  tls: [{ secretName: {{ quote .tlsSecret }}, hosts: [{{ quote .host }}] }]
  {{- end }}
  rules:
    - host: {{ required "ingress.host is required when ingress.enabled is true" .host | quote }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: { name: {{ include "benchfleet.name" $ }}, port: { name: http } }
{{- end }}
{{- end }}

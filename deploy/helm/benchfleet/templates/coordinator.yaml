{{- $name := include "benchfleet.name" . }}
{{- $labels := include "benchfleet.labels" (list . "coordinator") }}
{{- $tokensSecretName := include "benchfleet.tokensSecretName" . }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
spec:
  replicas: {{ .Values.coordinator.replicas }}
  # An old coordinator cannot use a newer schema. Agents and waiting CLI commands retry during the downtime.
  strategy: { type: Recreate }
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
    spec:
      {{- include "benchfleet.podDefaults" . | nindent 6 }}
      nodeSelector: {{ toJson .Values.coordinator.nodeSelector }}
      tolerations: {{ toJson .Values.coordinator.tolerations }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- $labels | nindent 14 }}
      {{- if .Values.postgres.existingSecret }}
      volumes:
        - name: postgres
          secret:
            secretName: {{ .Values.postgres.existingSecret | quote }}
            optional: true
            items: [{ key: ca.crt, path: ca.crt }]
      {{- else }}
      initContainers:
        - name: wait-for-postgres
          image: {{ .Values.postgres.image | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [sh, -c, "until pg_isready -U benchfleet -h {{ $name }}-postgres.{{ .Release.Namespace }}.svc; do sleep 1; done"]
          {{- include "benchfleet.restrictedSecurityContext" 65532 | nindent 10 }}
      {{- end }}
      containers:
        - name: coordinator
          image: {{ include "benchfleet.image" (list . "coordinator") | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: {{ concat (list "coordinator" "--listen" "0.0.0.0:7400") .Values.coordinator.extraArgs | toJson }}
          ports: [{ name: http, containerPort: 7400 }]
          env:
            - { name: BENCHFLEET_LOG_FORMAT, value: json }
            {{- range list "admin" "agent" "read" }}
            {{- include "benchfleet.secretEnvVar" (list (printf "BENCHFLEET_%s_TOKEN" (upper .)) $tokensSecretName .) | nindent 12 }}
            {{- end }}
            {{- with .Values.coordinator.webhookSecret }}
            {{- include "benchfleet.secretEnvVar" (list "BENCHFLEET_WEBHOOK_URL" . "url") | nindent 12 }}
            {{- end }}
            {{- with .Values.postgres.existingSecret }}
            {{- include "benchfleet.secretEnvVar" (list "BENCHFLEET_DATABASE_URL" . "url") | nindent 12 }}
            {{- else }}
            {{- include "benchfleet.secretEnvVar" (list "PASSWORD" (printf "%s-postgres" $name) "password") | nindent 12 }}
            - name: BENCHFLEET_DATABASE_URL
              value: postgres://benchfleet:$(PASSWORD)@{{ $name }}-postgres.{{ .Release.Namespace }}.svc/postgres
            {{- end }}
            # For `kubectl exec ... -- benchfleet`.
            - { name: BENCHFLEET_COORDINATOR, value: {{ include "benchfleet.url" . | quote }} }
            - { name: BENCHFLEET_TOKEN, value: $(BENCHFLEET_ADMIN_TOKEN) }
          {{- if .Values.postgres.existingSecret }}
          volumeMounts: [{ name: postgres, mountPath: /etc/postgres, readOnly: true }]
          {{- end }}
          # Allows up to 30 minutes for schema migrations.
          startupProbe: { httpGet: { path: /healthz, port: http }, periodSeconds: 2, failureThreshold: 900 }
          livenessProbe: { httpGet: { path: /healthz, port: http }, timeoutSeconds: 5, failureThreshold: 6 }
          readinessProbe: { httpGet: { path: /readyz, port: http }, timeoutSeconds: 5, periodSeconds: 5 }
          resources: {{ toJson .Values.coordinator.resources }}
          {{- include "benchfleet.restrictedSecurityContext" 65532 | nindent 10 }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- $labels | nindent 4 }}
  ports: [{ name: http, port: {{ .Values.service.port }}, targetPort: http }]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- $labels | nindent 6 }}

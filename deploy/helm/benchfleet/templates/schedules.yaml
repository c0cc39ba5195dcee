{{- /* A Job publishes the workloads, sets the schedules, and removes those that only the previous revision declared. */}}
{{- $name := printf "%s-schedules" (include "benchfleet.name" .) }}
{{- $labels := include "benchfleet.labels" (list . "schedules") }}
{{- $commands := list }}
{{- $tracks := list "main" }}
{{- range $scheduleName, $scheduleSpec := .Values.schedules }}
{{- $tracks = append $tracks ($scheduleSpec.track | default "main") }}
{{- $command := list "schedule" "add" "--replace" }}
{{- range $option, $value := dict "cron" $scheduleSpec.cron "time-zone" $scheduleSpec.timeZone "track" $scheduleSpec.track "deadline" $scheduleSpec.deadline "time-budget" $scheduleSpec.timeBudget "budget" (int $scheduleSpec.budget) "priority" (int $scheduleSpec.priority) }}
{{- if $value }}{{ $command = append $command (printf "--%s=%v" $option $value) }}{{ end }}
{{- end }}
{{- range $key, $value := $scheduleSpec.selector }}{{ $command = append $command (printf "--selector=%s=%s" $key $value) }}{{ end }}
{{- range $key, $value := $scheduleSpec.labels }}{{ $command = append $command (printf "--label=%s=%s" $key $value) }}{{ end }}
{{- $commands = append $commands (concat $command (list "--" $scheduleName) $scheduleSpec.workloads) }}
{{- end }}
{{- if .Values.workloads }}
{{- range uniq $tracks }}{{ $commands = prepend $commands (list "publish" "/workloads" (printf "--track=%s" .)) }}{{ end }}
{{- end }}
{{- $previousNames := get ((lookup "v1" "ConfigMap" .Release.Namespace $name).data | default dict) "names" | default "[]" | fromJsonArray }}
{{- $removedNames := list }}
{{- range $previousNames }}{{ if not (hasKey $.Values.schedules .) }}{{ $removedNames = append $removedNames . }}{{ end }}{{ end }}
{{- if or $commands $removedNames }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
data:
  names: {{ keys .Values.schedules | sortAlpha | toJson | quote }}
  {{- range $path, $content := .Values.workloads }}
  {{ sha256sum $path | quote }}: {{ toJson $content }}
  {{- end }}
  # Each argument is shell-quoted.
  script: {{ include "benchfleet.scheduleScript" (list $commands $removedNames) | toJson }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}-{{ .Release.Revision }}
  labels: {{- $labels | nindent 4 }}
spec:
  backoffLimit: 3
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
    spec:
      {{- include "benchfleet.podDefaults" . | nindent 6 }}
      restartPolicy: Never
      nodeSelector: {{ toJson .Values.coordinator.nodeSelector }}
      tolerations: {{ toJson .Values.coordinator.tolerations }}
      volumes:
        - name: workloads
          configMap:
            name: {{ $name }}
            items:
              - { key: script, path: .script }
              {{- range $path, $_ := .Values.workloads }}
              - { key: {{ sha256sum $path | quote }}, path: {{ quote $path }} }
              {{- end }}
      containers:
        - name: apply
          image: {{ include "benchfleet.image" (list . "coordinator") | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [sh, -e, /workloads/.script]
          env:
            - { name: BENCHFLEET_COORDINATOR, value: {{ include "benchfleet.url" . | quote }} }
            {{- include "benchfleet.secretEnvVar" (list "BENCHFLEET_TOKEN" (include "benchfleet.tokensSecretName" .) "admin") | nindent 12 }}
          volumeMounts: [{ name: workloads, mountPath: /workloads }]
          {{- include "benchfleet.restrictedSecurityContext" 65532 | nindent 10 }}
{{- end }}

{{- define "benchfleet.scheduleScript" -}}
until curl -fsS -m 5 "$BENCHFLEET_COORDINATOR/readyz"; do sleep 2; done
{{- range first . }}
benchfleet{{ range . }} {{ replace "'" `'\''` . | squote }}{{ end }}
{{- end }}
{{- range last . }}
benchfleet schedule remove -- {{ replace "'" `'\''` . | squote }} || true
{{- end }}
{{ end }}

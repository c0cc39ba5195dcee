{{- if not .Values.postgres.existingSecret }}
{{- $name := printf "%s-postgres" (include "benchfleet.name" .) }}
{{- $labels := include "benchfleet.labels" (list . "postgres") }}
{{ include "benchfleet.generatedSecret" (list . $name "password") }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
spec:
  selector: {{- $labels | nindent 4 }}
  ports: [{ name: postgres, port: 5432 }]
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
spec:
  serviceName: {{ $name }}
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
    spec:
      {{- include "benchfleet.podDefaults" . | nindent 6 }}
      nodeSelector: {{ toJson .Values.postgres.nodeSelector }}
      tolerations: {{ toJson .Values.postgres.tolerations }}
      securityContext: { fsGroup: 999, fsGroupChangePolicy: OnRootMismatch }
      volumes: [{ name: scratch, emptyDir: { medium: Memory } }]
      containers:
        - name: postgres
          image: {{ .Values.postgres.image | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          # The data directory is created atomically, by renaming it after initdb.
          command:
            - bash
            - -ec
            - |
              if [ ! -d /data/postgres ]; then
                rm -rf /data/new
                initdb -D /data/new -U benchfleet -E UTF8 --no-locale -A scram-sha-256 --pwfile <(echo "$PASSWORD")
                echo 'host all all all scram-sha-256' >>/data/new/pg_hba.conf
                mv /data/new /data/postgres
              fi
              chmod 700 /data/postgres
              exec postgres -D /data/postgres -h '*' -k /dev/shm -c shared_buffers=256MB -c max_connections=200
          env: {{- include "benchfleet.secretEnvVar" (list "PASSWORD" $name "password") | nindent 12 }}
          ports: [{ name: postgres, containerPort: 5432 }]
          volumeMounts:
            - { name: data, mountPath: /data }
            - { name: scratch, mountPath: /dev/shm }
          readinessProbe: { exec: { command: [pg_isready, -q, -U, benchfleet, -h, 127.0.0.1] }, periodSeconds: 3, timeoutSeconds: 3 }
          # Use a fast shutdown: on SIGTERM, Postgres would wait for the coordinators to disconnect.
          lifecycle: { preStop: { exec: { command: [pg_ctl, stop, -D, /data/postgres, -m, fast] } } }
          resources: {{ toJson .Values.postgres.resources }}
          {{- include "benchfleet.restrictedSecurityContext" 999 | nindent 10 }}
  # Kubernetes retains the claim when the StatefulSet is deleted.
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.postgres.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources: { requests: { storage: {{ .Values.postgres.storage | quote }} } }
{{- end }}

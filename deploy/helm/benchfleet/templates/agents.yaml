{{- $name := include "benchfleet.name" . }}
{{- $readsNodes := false }}
{{- range $poolName, $poolOverrides := .Values.pools }}
{{- $pool := include "benchfleet.poolWithDefaults" (list $ $poolOverrides) | fromYaml }}
{{- if $pool.enabled }}
{{- $readsNodes = or $readsNodes $pool.nodeLabels }}
{{- $shared := eq $pool.mode "shared" }}
{{- $labels := include "benchfleet.labels" (list $ (printf "agent-%s" $poolName)) }}
{{- $image := $pool.image | default (include "benchfleet.image" (list $ (required (printf "pools.%s.target is required" $poolName) $pool.target))) }}
{{- $selector := deepCopy ($pool.nodeSelector | default dict) }}
{{- $resources := deepCopy $pool.resources }}
{{- $tolerations := $pool.tolerations | default list }}
{{- if not $shared }}
{{- $_ := set $selector $pool.dedicatedLabel "true" }}
{{- end }}
{{- with $pool.resource }}
{{- /* Tolerate only this taint: AMD's operator uses other taints to drain a node. */}}
{{- $tolerations = append $tolerations (dict "key" . "operator" "Exists" "effect" "NoSchedule") }}
{{- if not $shared }}
{{- $_ := mergeOverwrite $resources (dict "limits" (dict . $pool.gpus)) }}
{{- end }}
{{- end }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ $name }}-agent-{{ $poolName }}
  labels: {{- $labels | nindent 4 }}
spec:
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  updateStrategy: { rollingUpdate: { maxUnavailable: 25% } }
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
    spec:
      {{- include "benchfleet.podDefaults" $ | nindent 6 }}
      nodeSelector: {{ toJson $selector }}
      tolerations: {{ toJson $tolerations }}
      {{- with $pool.runtimeClassName }}
      runtimeClassName: {{ quote . }}
      {{- end }}
      {{- with $pool.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      volumes:
        - name: data
          hostPath: { path: {{ printf "%s/%s/%s-%s" $pool.dataPath $.Release.Namespace $name $poolName | quote }}, type: DirectoryOrCreate }
        {{- if $shared }}
        - name: pod-resources
          hostPath: { path: {{ printf "%s/pod-resources" $pool.kubeletPath | quote }}, type: Directory }
        {{- end }}
        {{- if $pool.nodeLabels }}
        - { name: node, emptyDir: {} }
        - name: account
          projected:
            sources:
              - serviceAccountToken: { path: token, expirationSeconds: 600 }
              - configMap: { name: kube-root-ca.crt }
      serviceAccountName: {{ $name }}-agent
      # Only this container mounts the service account token, so workloads cannot read it.
      initContainers:
        - name: read-node
          image: {{ $image | quote }}
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          command:
            - sh
            - -ec
            - >-
              sed 's/^/Authorization: Bearer /' /account/token |
              curl -fsS --retry 10 --retry-all-errors -H @- --cacert /account/ca.crt -o /node/node.json
              "https://kubernetes.default.svc/api/v1/nodes/$NODE"
          env: [{ name: NODE, valueFrom: { fieldRef: { fieldPath: spec.nodeName } } }]
          volumeMounts:
            - { name: node, mountPath: /node }
            - { name: account, mountPath: /account }
          {{- include "benchfleet.restrictedSecurityContext" 65532 | nindent 10 }}
        {{- end }}
      containers:
        - name: agent
          image: {{ $image | quote }}
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          args:
            - agent
            - --node-name=$(NODE)
            - --data-dir=/data
            {{- if $pool.nodeLabels }}
            - --kubernetes-node=/node/node.json
            {{- end }}
            {{- if $shared }}
            - --kubelet-socket=/pod-resources/kubelet.sock
            {{- end }}
            {{- if $pool.allowCommands }}
            - --allow-commands
            {{- end }}
            {{- range $pool.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - { name: NODE, valueFrom: { fieldRef: { fieldPath: spec.nodeName } } }
            - { name: BENCHFLEET_LOG_FORMAT, value: json }
            - { name: BENCHFLEET_COORDINATOR, value: {{ include "benchfleet.url" $ | quote }} }
            {{- include "benchfleet.secretEnvVar" (list "BENCHFLEET_TOKEN" (include "benchfleet.tokensSecretName" $) "agent") | nindent 12 }}
            {{- if and $shared (hasPrefix "nvidia.com/" ($pool.resource | default "")) }}
            - { name: NVIDIA_VISIBLE_DEVICES, value: all }
            {{- end }}
            {{- range $variable, $value := $pool.env }}
            - { name: {{ quote $variable }}, value: {{ quote $value }} }
            {{- end }}
          volumeMounts:
            - { name: data, mountPath: /data }
            {{- if $pool.nodeLabels }}
            - { name: node, mountPath: /node, readOnly: true }
            {{- end }}
            {{- if $shared }}
            - { name: pod-resources, mountPath: /pod-resources, readOnly: true }
            {{- end }}
          resources: {{ toJson $resources }}
          securityContext:
            runAsUser: 0
            {{- if $shared }}
            privileged: true
            {{- else }}
            allowPrivilegeEscalation: false
            # Required to run workers as another user and to kill them.
            capabilities: { drop: [ALL], add: [SETUID, SETGID, CHOWN, FOWNER, KILL] }
            {{- end }}
{{- end }}
{{- end }}
{{- if $readsNodes }}
{{- $labels := include "benchfleet.labels" (list . "agent") }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}-agent
  labels: {{- $labels | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Namespace }}-{{ $name }}-agent
  labels: {{- $labels | nindent 4 }}
rules: [{ apiGroups: [""], resources: [nodes], verbs: [get] }]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ .Release.Namespace }}-{{ $name }}-agent
  labels: {{- $labels | nindent 4 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ .Release.Namespace }}-{{ $name }}-agent }
subjects: [{ kind: ServiceAccount, name: {{ $name }}-agent, namespace: {{ .Release.Namespace | quote }} }]
{{- end }}

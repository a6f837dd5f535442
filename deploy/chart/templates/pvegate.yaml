{{- include "pvegate.check" . -}}
{{- $configured := or .Values.settings .Values.files -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  replicas: {{ include "pvegate.replicas" . }}
  {{- if eq .Values.store "volume" }}
  # Only one process can have the data file open.
  strategy: {type: Recreate}
  {{- else }}
  # For a release that changes the store's format, scale to 0 first. CHANGELOG.md says which do.
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  {{- end }}
  selector:
    matchLabels: {app.kubernetes.io/name: {{ .Release.Name }}}
  template:
    metadata:
      labels: {app.kubernetes.io/name: {{ .Release.Name }}}
      {{- if $configured }}
      annotations:
        checksum/config: {{ list .Values.settings .Values.files | toJson | sha256sum }}
      {{- end }}
    spec:
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets: {{ toJson . }}
      {{- end }}
      {{- with .Values.nodeSelector }}
      nodeSelector: {{ toJson . }}
      {{- end }}
      {{- with .Values.tolerations }}
      tolerations: {{ toJson . }}
      {{- end }}
      automountServiceAccountToken: false
      enableServiceLinks: false
      # The last replica finishes its work before it stops. This is stop-wait and a minute.
      terminationGracePeriodSeconds: {{ .Values.terminationGracePeriodSeconds }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: {{ .Release.Name }}}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: pvegate
          image: {{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
          args: [serve]
          {{- with .Values.envFrom }}
          envFrom: {{- toYaml . | nindent 12 }}
          {{- end }}
          env:
            - name: NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
            {{- if eq .Values.store "redis" }}
            - name: REDIS_PASSWORD
              valueFrom:
                secretKeyRef: {name: {{ .Values.existingSecret }}, key: redis-password}
            {{- end }}
            {{- if .Values.existingSecret }}
            - name: PVEGATE_SECRET_KEY
              valueFrom:
                secretKeyRef: {name: {{ .Values.existingSecret }}, key: secret-key}
            {{- end }}
            {{- if eq .Values.store "redis" }}
            - name: PVEGATE_REDIS_URL
              value: redis://:$(REDIS_PASSWORD)@{{ .Release.Name }}-redis:6379
            {{- else if eq .Values.store "external-redis" }}
            - name: PVEGATE_REDIS_URL
              valueFrom:
                secretKeyRef: {name: {{ .Values.existingSecret }}, key: redis-url}
            {{- end }}
            {{- if $configured }}
            - name: PVEGATE_CONFIG
              value: /config
            {{- end }}
            # How doctor begins the commands that it prints.
            - name: PVEGATE_COMMAND
              value: kubectl -n $(NAMESPACE) exec deploy/{{ .Release.Name }} -- pvegate
            - name: PVEGATE_ADMIN_LISTEN
              value: ":9806"
            {{- if not (or (get .Values.settings "tls-cert") (get .Values.settings "acme-domain")) }}
            - name: PVEGATE_TLS_NAME
              value: {{ include "pvegate.names" . }}
            {{- end }}
          ports:
            - {name: https, containerPort: 8006}
            - {name: admin, containerPort: 9806}
          startupProbe:
            httpGet: {path: /healthz, port: admin}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: "/readyz?exclude=store", port: admin}
            periodSeconds: 2
            timeoutSeconds: 2
          # The Service goes on sending connections for a moment after a pod is told to stop.
          lifecycle:
            preStop:
              sleep: {seconds: 5}
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/pvegate}
            {{- if $configured }}
            - {name: config, mountPath: /config, readOnly: true}
            {{- end }}
      volumes:
        {{- if eq .Values.store "volume" }}
        - {name: data, persistentVolumeClaim: {claimName: {{ .Release.Name }}}}
        {{- else }}
        - {name: data, emptyDir: {}}
        {{- end }}
        {{- if $configured }}
        - {name: config, configMap: {name: {{ .Release.Name }}-config}}
        {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
  {{- with .Values.service.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  {{- if ne .Values.service.type "ClusterIP" }}
  type: {{ .Values.service.type }}
  {{- end }}
  selector: {app.kubernetes.io/name: {{ .Release.Name }}}
  ports:
    - {name: https, port: 8006, targetPort: https}
{{- if and .Values.disruptionBudget (gt (int (include "pvegate.replicas" .)) 1) }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ .Release.Name }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: {{ .Release.Name }}}
{{- end }}

{{- if eq .Values.store "volume" -}}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ .Release.Name }}
  # It holds the CA that clients trust, and jobs that they may still ask about.
  annotations: {helm.sh/resource-policy: keep}
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: {{ .Values.volume.size }}}
  {{- with .Values.volume.storageClass }}
  storageClassName: {{ . }}
  {{- end }}
{{- end }}

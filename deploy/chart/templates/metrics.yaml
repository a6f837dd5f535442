{{- if .Values.serviceMonitor.enabled -}}
# The admin port has a Service of its own, so that a load balancer for clients does not publish it.
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-metrics
  labels: {app.kubernetes.io/name: {{ .Release.Name }}-metrics}
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: {{ .Release.Name }}}
  ports:
    - {name: admin, port: 9806, targetPort: admin}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ .Release.Name }}
  {{- with .Values.serviceMonitor.labels }}
  labels: {{ toJson . }}
  {{- end }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: {{ .Release.Name }}-metrics}
  endpoints:
    - port: admin
      relabelings:
        - {targetLabel: job, replacement: {{ .Release.Name }}}
{{- end }}

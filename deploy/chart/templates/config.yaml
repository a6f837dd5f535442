{{- if or .Values.settings .Values.files -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-config
data: {{- dict "pvegate.yaml" (toYaml .Values.settings) | merge (deepCopy .Values.files) | toYaml | nindent 2 }}
{{- end }}

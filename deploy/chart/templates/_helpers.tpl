{{- define "pvegate.replicas" -}}
{{- if kindIs "invalid" .Values.replicas }}{{ eq .Values.store "volume" | ternary 1 2 }}{{ else }}{{ int .Values.replicas }}{{ end }}
{{- end }}

{{/* The names in pvegate's own certificate: the Service's, and then those in the settings. */}}
{{- define "pvegate.names" -}}
{{- $name := .Release.Name }}
{{- $names := list $name (print $name ".$(NAMESPACE)") (print $name ".$(NAMESPACE).svc") (print $name ".$(NAMESPACE).svc.cluster.local") }}
{{- with get .Values.settings "tls-name" }}{{ $names = append $names (join "," .) }}{{ end }}
{{- join "," $names }}
{{- end }}

{{/* These are the mistakes that values.schema.json cannot put in words. */}}
{{- define "pvegate.check" -}}
{{- if not .Values.image.repository }}{{ fail "set image.repository to where you have pushed pvegate's image" }}{{ end }}
{{- if not (or .Values.settings.upstream .Values.envFrom) }}{{ fail "set settings.upstream to the address of a Proxmox node" }}{{ end }}
{{- if eq .Values.store "volume" }}
  {{- if gt (int (include "pvegate.replicas" .)) 1 }}{{ fail "only one replica can use a volume: set store to redis or external-redis" }}{{ end }}
{{- else if not .Values.existingSecret }}
  {{- fail "replicas on Redis share a secret key: make a Secret as values.yaml describes, and name it in existingSecret" }}
{{- end }}
{{- range list "secret-key" "redis-url" "notify" "acme-cloudflare-token" }}
  {{- if hasKey $.Values.settings . }}{{ fail (print "settings." . " is a secret, and settings become a ConfigMap: use existingSecret or envFrom") }}{{ end }}
{{- end }}
{{- range list "listen" "admin-listen" "data-dir" }}
  {{- if hasKey $.Values.settings . }}{{ fail (print "the chart chooses settings." . " itself: remove it") }}{{ end }}
{{- end }}
{{- end }}

{{/* It always contains "gpukeel", by which the alert rules know the scrape job. */}}
{{- define "gpukeel.name" -}}
{{- contains "gpukeel" .Release.Name | ternary .Release.Name (printf "%s-gpukeel" .Release.Name) -}}
{{- end }}

{{- define "gpukeel.selector" -}}
app.kubernetes.io/name: gpukeel
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "gpukeel.labels" -}}
{{ include "gpukeel.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "gpukeel.switch" -}}
{{ ternary "on" "off" . }}
{{- end }}

{{/* YAML reads `on` as true, and [0, 1] as a list. */}}
{{- define "gpukeel.value" -}}
{{- if kindIs "bool" . }}{{ include "gpukeel.switch" . }}
{{- else if kindIs "slice" . }}{{ join "," . }}
{{- else }}{{ . }}
{{- end }}
{{- end }}

{{- define "gpukeel.conf" -}}
{{- with .Values.kubernetes -}}
[kubernetes]
condition = {{ include "gpukeel.switch" .condition }}
events = {{ include "gpukeel.switch" .events }}
taint = {{ include "gpukeel.switch" .taint }}
gpu-operator = {{ include "gpukeel.switch" .gpuOperator }}
pods = {{ include "gpukeel.switch" .pods }}
{{- end }}
{{- range .Values.groups }}

[group {{ .name }}]
{{- range $key, $value := omit . "name" }}
{{ $key }} = {{ include "gpukeel.value" $value }}
{{- end }}
{{- end }}

{{ .Values.extraConfig }}
{{- end }}

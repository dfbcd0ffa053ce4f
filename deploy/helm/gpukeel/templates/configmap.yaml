apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "gpukeel.name" . }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "gpukeel.labels" . | nindent 4 }}
data:
  gpukeel.conf: |
    {{- include "gpukeel.conf" . | trim | nindent 4 }}
  {{- with .Values.dcgmExporter.counters }}
  counters.csv: {{ quote . }}
  {{- end }}

{{- if hasPrefix "system-" .Values.priorityClassName }}
# GKE admits a pod of a system priority class only where a quota names that class.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: {{ include "gpukeel.name" . }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "gpukeel.labels" . | nindent 4 }}
spec:
  hard: {pods: 1M}
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [{{ quote .Values.priorityClassName }}]}
{{- end }}

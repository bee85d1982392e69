apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-page
data:
  title: {{ .Values.page.title | quote }}
  footer: {{ .Values.page.footer | quote }}

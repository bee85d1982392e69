apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
spec:
  selector:
    site: {{ .Release.Name | quote }}
  ports:
    - name: http
      port: {{ .Values.port | int }}

apiVersion: v1
kind: ConfigMap
metadata:
  name: greetings
  labels:
    example.com/counted: "yes"
data:
  english: hello
  french: salut

apiVersion: example.com/v1
kind: Noticeboard
metadata:
  name: lobby
spec:
  noticeText: The lift is out of order

port: 80
page:
  title: Welcome
  footer: ""

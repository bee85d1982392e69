# Each Site is a release of ./chart. See docs/helm.md for how to run it.
- group: example.com
  version: v1
  kind: Site
  chart: chart
  overrideValues:
    page.footer: '{{ default "Served by gopf" (env "SITE_FOOTER") }}'

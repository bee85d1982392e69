# A Menu keeps one ConfigMap for each of its dishes. See docs/metacontroller.md.
apiVersion: metacontroller.k8s.io/v1alpha1
kind: CompositeController
metadata:
  name: menus
spec:
  generateSelector: true
  parentResource:
    apiVersion: example.com/v1
    resource: menus
  childResources:
    - apiVersion: v1
      resource: configmaps
      updateStrategy:
        method: InPlace
  hooks:
    sync:
      webhook:
        url: http://menu-hook.kitchen/sync
    finalize:
      webhook:
        url: http://menu-hook.kitchen/finalize

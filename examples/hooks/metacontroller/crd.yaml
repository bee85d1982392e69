apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: menus.example.com
spec:
  group: example.com
  scope: Namespaced
  names:
    kind: Menu
    plural: menus
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [prices]
              properties:
                prices:
                  type: object
                  additionalProperties:
                    type: integer
            status:
              type: object
              properties:
                dishes:
                  type: integer
                observedGeneration:
                  type: integer

# A patch creates nothing, so the log gets no owner and outlives the board.
- name: Note the removal, if the namespace keeps a log
  kubernetes.core.k8s:
    state: patched
    definition:
      apiVersion: v1
      kind: ConfigMap
      metadata:
        name: noticeboard-log
        namespace: "{{ ansible_operator_meta.namespace }}"
      data:
        lastRemoved: "{{ ansible_operator_meta.name }}"

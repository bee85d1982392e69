# Each Noticeboard gets a ConfigMap. See docs/ansible.md for how to run it.
- group: example.com
  version: v1
  kind: Noticeboard
  role: noticeboard
  finalizer:
    name: example.com/farewell
    role: farewell

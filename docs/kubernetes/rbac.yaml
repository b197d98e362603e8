# All that `cachedrill run --workers` asks of a cluster. The pods themselves need nothing.
#   kubectl apply --namespace NAMESPACE -f rbac.yaml
# To let a person launch runs, add them to the subjects at the end.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: cachedrill
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: cachedrill
rules:
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [create, delete]
  # These belong to the Job, and Kubernetes removes them with it.
  - apiGroups: [""]
    resources: [secrets, services]
    verbs: [create]
  # To find the pods, and to say why one does not start.
  - apiGroups: [""]
    resources: [pods, events]
    verbs: [list]
  # To follow the run, fetch its recording and stop it.
  - apiGroups: [""]
    resources: [pods/proxy]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: cachedrill
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: cachedrill
subjects:
  - kind: ServiceAccount
    name: cachedrill

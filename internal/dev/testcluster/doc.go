// Package testcluster is a Kubernetes cluster for tests, on Linux.
//
// etcd, kube-apiserver and kube-controller-manager are real. The scheduler, the kubelet and the
// cluster's DNS are stand-ins: a pod is a local process in namespaces of its own. Pods share one
// network stack, where each has its own address, and resource limits are not enforced.
package testcluster

package kube

// Files are those that a profile names, packed for the pods.
type Files struct {
	// plain go in the ConfigMap and private in the Secret, by their names there.
	plain, private map[string][]byte
}

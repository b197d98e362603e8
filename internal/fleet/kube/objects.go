package kube

// The parts of Kubernetes objects that a run sets. They are written by hand because
// the official modules would multiply the time that a build takes.

type object struct {
	APIVersion string   `json:"apiVersion"`
	Kind       string   `json:"kind"`
	Metadata   metadata `json:"metadata"`
}

type metadata struct {
	Name            string            `json:"name,omitempty"`
	Namespace       string            `json:"namespace,omitempty"`
	UID             string            `json:"uid,omitempty"`
	Labels          map[string]string `json:"labels,omitempty"`
	Annotations     map[string]string `json:"annotations,omitempty"`
	OwnerReferences []owner           `json:"ownerReferences,omitempty"`
}

type owner struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Name       string `json:"name"`
	UID        string `json:"uid"`
}

type secret struct {
	object
	Immutable  bool              `json:"immutable"`
	Data       map[string][]byte `json:"data,omitempty"`
	StringData map[string]string `json:"stringData,omitempty"`
}

type service struct {
	object
	Spec serviceSpec `json:"spec"`
}

type serviceSpec struct {
	ClusterIP                string            `json:"clusterIP"`
	PublishNotReadyAddresses bool              `json:"publishNotReadyAddresses"`
	Selector                 map[string]string `json:"selector"`
	Ports                    []servicePort     `json:"ports"`
}

type servicePort struct {
	Name string `json:"name"`
	Port int    `json:"port"`
}

type job struct {
	object
	Spec jobSpec `json:"spec"`
}

type jobSpec struct {
	CompletionMode          string      `json:"completionMode"`
	Completions             int         `json:"completions"`
	Parallelism             int         `json:"parallelism"`
	BackoffLimitPerIndex    *int        `json:"backoffLimitPerIndex"`
	PodReplacementPolicy    string      `json:"podReplacementPolicy"`
	ActiveDeadlineSeconds   int64       `json:"activeDeadlineSeconds"`
	TTLSecondsAfterFinished int64       `json:"ttlSecondsAfterFinished"`
	Template                podTemplate `json:"template"`
}

type podTemplate struct {
	Metadata metadata `json:"metadata"`
	Spec     podSpec  `json:"spec"`
}

type podSpec struct {
	RestartPolicy                 string            `json:"restartPolicy"`
	Subdomain                     string            `json:"subdomain"`
	AutomountServiceAccountToken  bool              `json:"automountServiceAccountToken"`
	EnableServiceLinks            bool              `json:"enableServiceLinks"`
	TerminationGracePeriodSeconds int64             `json:"terminationGracePeriodSeconds"`
	ImagePullSecrets              []named           `json:"imagePullSecrets,omitempty"`
	NodeSelector                  map[string]string `json:"nodeSelector,omitempty"`
	Tolerations                   []toleration      `json:"tolerations,omitempty"`
	Affinity                      affinity          `json:"affinity"`
	SecurityContext               podSecurity       `json:"securityContext"`
	Containers                    []container       `json:"containers"`
	Volumes                       []volume          `json:"volumes"`
}

type toleration struct {
	Key      string `json:"key"`
	Operator string `json:"operator"`
	Value    string `json:"value,omitempty"`
	Effect   string `json:"effect,omitempty"`
}

type named struct {
	Name string `json:"name"`
}

type affinity struct {
	PodAntiAffinity struct {
		Preferred []weightedTerm `json:"preferredDuringSchedulingIgnoredDuringExecution"`
	} `json:"podAntiAffinity"`
}

type weightedTerm struct {
	Weight int `json:"weight"`
	Term   struct {
		TopologyKey   string `json:"topologyKey"`
		LabelSelector struct {
			MatchExpressions []requirement `json:"matchExpressions"`
		} `json:"labelSelector"`
	} `json:"podAffinityTerm"`
}

type requirement struct {
	Key      string   `json:"key"`
	Operator string   `json:"operator"`
	Values   []string `json:"values"`
}

type podSecurity struct {
	RunAsNonRoot   bool `json:"runAsNonRoot"`
	SeccompProfile struct {
		Type string `json:"type"`
	} `json:"seccompProfile"`
}

type container struct {
	Name                     string            `json:"name"`
	Image                    string            `json:"image"`
	Command                  []string          `json:"command"`
	Args                     []string          `json:"args"`
	Env                      []variable        `json:"env"`
	Ports                    []containerPort   `json:"ports"`
	Resources                resources         `json:"resources"`
	SecurityContext          containerSecurity `json:"securityContext"`
	TerminationMessagePolicy string            `json:"terminationMessagePolicy"`
	VolumeMounts             []mount           `json:"volumeMounts"`
}

type variable struct {
	Name      string `json:"name"`
	Value     string `json:"value,omitempty"`
	ValueFrom struct {
		FieldRef struct {
			FieldPath string `json:"fieldPath"`
		} `json:"fieldRef"`
	} `json:"valueFrom,omitzero"`
}

type containerPort struct {
	Name          string `json:"name"`
	ContainerPort int    `json:"containerPort"`
}

type resources struct {
	Requests map[string]string `json:"requests"`
	Limits   map[string]string `json:"limits"`
}

type containerSecurity struct {
	AllowPrivilegeEscalation bool `json:"allowPrivilegeEscalation"`
	ReadOnlyRootFilesystem   bool `json:"readOnlyRootFilesystem"`
	Capabilities             struct {
		Drop []string `json:"drop"`
	} `json:"capabilities"`
}

type mount struct {
	Name      string `json:"name"`
	MountPath string `json:"mountPath"`
	ReadOnly  bool   `json:"readOnly,omitempty"`
}

type volume struct {
	Name     string        `json:"name"`
	Secret   *secretSource `json:"secret,omitempty"`
	Claim    *claimSource  `json:"persistentVolumeClaim,omitempty"`
	EmptyDir *struct{}     `json:"emptyDir,omitempty"`
}

type secretSource struct {
	SecretName string `json:"secretName"`
}

type claimSource struct {
	ClaimName string `json:"claimName"`
	ReadOnly  bool   `json:"readOnly"`
}

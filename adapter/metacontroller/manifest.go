package metacontroller

import (
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// These types are the manifests' schema. A field that they lack is refused.

type document[Spec any] struct {
	metav1.TypeMeta `json:",inline"`
	Metadata        metav1.ObjectMeta `json:"metadata"`
	Spec            Spec              `json:"spec"`
	Status          json.RawMessage   `json:"status"`
}

type compositeSpec struct {
	commonSpec
	ParentResource struct {
		parentRule
		RevisionHistory struct {
			FieldPaths []string `json:"fieldPaths"`
		} `json:"revisionHistory"`
	} `json:"parentResource"`
	ChildResources []struct {
		rule
		UpdateStrategy updateStrategy `json:"updateStrategy"`
	} `json:"childResources"`
	GenerateSelector bool `json:"generateSelector"`
}

type decoratorSpec struct {
	commonSpec
	Resources []struct {
		parentRule
		AnnotationSelector annotationSelector `json:"annotationSelector"`
	} `json:"resources"`
	Attachments []struct {
		rule
		UpdateStrategy struct {
			Method string `json:"method"`
		} `json:"updateStrategy"`
	} `json:"attachments"`
}

type commonSpec struct {
	ResyncPeriodSeconds *int32           `json:"resyncPeriodSeconds"`
	EndpointConfigs     []endpointConfig `json:"endpointConfigs"`
	Hooks               struct {
		Sync      *hookSpec `json:"sync"`
		Finalize  *hookSpec `json:"finalize"`
		Customize *hookSpec `json:"customize"`
	} `json:"hooks"`
}

type rule struct {
	APIVersion string `json:"apiVersion"`
	Resource   string `json:"resource"`
}

type parentRule struct {
	rule
	LabelSelector       metav1.LabelSelector `json:"labelSelector"`
	IgnoreStatusChanges bool                 `json:"ignoreStatusChanges"`
}

type annotationSelector struct {
	MatchAnnotations map[string]string                 `json:"matchAnnotations"`
	MatchExpressions []metav1.LabelSelectorRequirement `json:"matchExpressions"`
}

type updateStrategy struct {
	Method       string `json:"method"`
	StatusChecks struct {
		Conditions []conditionCheck `json:"conditions"`
	} `json:"statusChecks"`
}

type conditionCheck struct {
	Type   string  `json:"type"`
	Status *string `json:"status"`
	Reason *string `json:"reason"`
}

type hookSpec struct {
	Version string      `json:"version"`
	Webhook webhookSpec `json:"webhook"`
}

type webhookSpec struct {
	credentials
	URL     string `json:"url"`
	Path    string `json:"path"`
	Service *struct {
		Name      string `json:"name"`
		Namespace string `json:"namespace"`
		Port      uint16 `json:"port"`
		Protocol  string `json:"protocol"`
	} `json:"service"`
	Timeout *metav1.Duration `json:"timeout"`
	ETag    struct {
		Enabled             bool  `json:"enabled"`
		CacheTimeoutSeconds int32 `json:"cacheTimeoutSeconds"`
		CacheCleanupSeconds int32 `json:"cacheCleanupSeconds"`
	} `json:"etag"`
	ResponseUnmarshallMode string `json:"responseUnMarshallMode"`
}

type endpointConfig struct {
	credentials
	Host string `json:"host"`
}

type credentials struct {
	CABundle *struct {
		Inline       string  `json:"inline"`
		SecretRef    *keyRef `json:"secretRef"`
		ConfigMapRef *keyRef `json:"configMapRef"`
	} `json:"caBundle"`
	ClientTLS *struct {
		SecretRef     objectRef `json:"secretRef"`
		CertKey       string    `json:"certKey"`
		PrivateKeyKey string    `json:"privateKeyKey"`
	} `json:"clientTLS"`
	Authorization *struct {
		Type      string `json:"type"`
		SecretRef keyRef `json:"secretRef"`
	} `json:"authorization"`
	BasicAuth *struct {
		SecretRef   objectRef `json:"secretRef"`
		UsernameKey string    `json:"usernameKey"`
		PasswordKey string    `json:"passwordKey"`
	} `json:"basicAuth"`
}

type objectRef struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
}

type keyRef struct {
	objectRef
	Key string `json:"key"`
}

package shell

import (
	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// hookConfig is what a hook prints for --config.
type hookConfig struct {
	ConfigVersion string             `json:"configVersion"`
	OnStartup     *int               `json:"onStartup"`
	Schedule      []scheduleConfig   `json:"schedule"`
	Kubernetes    []kubernetesConfig `json:"kubernetes"`
	Validating    []admissionConfig  `json:"kubernetesValidating"`
	Mutating      []admissionConfig  `json:"kubernetesMutating"`
	Conversion    []conversionConfig `json:"kubernetesCustomResourceConversion"`
	Settings      *struct {
		MinInterval metav1.Duration `json:"executionMinInterval"`
		Burst       int             `json:"executionBurst"`
	} `json:"settings"`
}

type bindingConfig struct {
	Name      string   `json:"name"`
	Group     string   `json:"group"`
	Snapshots []string `json:"includeSnapshotsFrom"`
}

type queueConfig struct {
	Queue        string `json:"queue"`
	AllowFailure bool   `json:"allowFailure"`
}

type scheduleConfig struct {
	bindingConfig
	queueConfig
	Crontab string `json:"crontab"`
}

type nameSelector struct {
	MatchNames []string `json:"matchNames"`
}

type fieldRequirement struct {
	Field    string `json:"field"`
	Operator string `json:"operator"`
	Value    string `json:"value"`
}

type kubernetesConfig struct {
	bindingConfig
	queueConfig
	APIVersion        string                `json:"apiVersion"`
	Kind              string                `json:"kind"`
	OnEvent           *[]string             `json:"executeHookOnEvent"`
	WatchEvent        *[]string             `json:"watchEvent"`
	OnSynchronization *bool                 `json:"executeHookOnSynchronization"`
	KeepFullObjects   *bool                 `json:"keepFullObjectsInMemory"`
	JQFilter          string                `json:"jqFilter"`
	NameSelector      nameSelector          `json:"nameSelector"`
	LabelSelector     *metav1.LabelSelector `json:"labelSelector"`
	FieldSelector     struct {
		MatchExpressions []fieldRequirement `json:"matchExpressions"`
	} `json:"fieldSelector"`
	Namespace struct {
		NameSelector  nameSelector          `json:"nameSelector"`
		LabelSelector *metav1.LabelSelector `json:"labelSelector"`
	} `json:"namespace"`
	// These two have no effect in shell-operator either.
	WaitForSynchronization  bool   `json:"waitForSynchronization"`
	ResynchronizationPeriod string `json:"resynchronizationPeriod"`
}

type admissionConfig struct {
	bindingConfig
	Rules           []registrationv1.RuleWithOperations `json:"rules"`
	MatchConditions []registrationv1.MatchCondition     `json:"matchConditions"`
	LabelSelector   *metav1.LabelSelector               `json:"labelSelector"`
	Namespace       struct {
		LabelSelector *metav1.LabelSelector `json:"labelSelector"`
	} `json:"namespace"`
	FailurePolicy  *registrationv1.FailurePolicyType `json:"failurePolicy"`
	SideEffects    *registrationv1.SideEffectClass   `json:"sideEffects"`
	TimeoutSeconds *int32                            `json:"timeoutSeconds"`
}

type conversionConfig struct {
	bindingConfig
	CRDName     string `json:"crdName"`
	Conversions []struct {
		From string `json:"fromVersion"`
		To   string `json:"toVersion"`
	} `json:"conversions"`
}

package manifests

import (
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/gopf-dev/gopf/internal/jsondoc"
	"github.com/gopf-dev/gopf/internal/operator"
)

// olmWebhookArgs serve the certificate that OLM mounts.
var olmWebhookArgs = []string{"--webhook-cert-dir=/tmp/k8s-webhook-server/serving-certs"}

// carriedOver are the fields that OLM spells as a webhook configuration does.
var carriedOver = []string{
	"admissionReviewVersions", "failurePolicy", "matchPolicy", "objectSelector", "reinvocationPolicy", "rules", "sideEffects", "timeoutSeconds",
}

// webhookDefinitions restates the webhooks in the terms of a ClusterServiceVersion.
func webhookDefinitions(deployment string, webhooks operator.WebhookDeployment, crds []*apiextensionsv1.CustomResourceDefinition) []jsondoc.Doc {
	definitions := []jsondoc.Doc{}
	define := func(webhookType string, name, path any) jsondoc.Doc {
		definitions = append(definitions, jsondoc.Doc{
			"type": webhookType, "generateName": name, "webhookPath": path,
			"deploymentName": deployment, "containerPort": 443, "targetPort": webhooks.Port,
		})
		return definitions[len(definitions)-1]
	}
	for _, object := range webhooks.Objects {
		action, isConfiguration := strings.CutSuffix(object.GetObjectKind().GroupVersionKind().Kind, "WebhookConfiguration")
		if !isConfiguration {
			continue
		}
		hooks, _ := jsondoc.Parse(jsondoc.Text(object))["webhooks"].([]any)
		for _, entry := range hooks {
			hook, _ := entry.(jsondoc.Doc)
			definition := define(action+"AdmissionWebhook", hook["name"], jsondoc.Child(jsondoc.Child(hook, "clientConfig"), "service")["path"])
			for _, key := range carriedOver {
				if value, has := hook[key]; has {
					definition[key] = value
				}
			}
		}
	}
	for _, crd := range crds {
		if conversion := webhooks.Conversions[groupKindOf(crd)]; conversion != nil {
			definition := define("ConversionWebhook", crd.Name, conversion.Webhook.ClientConfig.Service.Path)
			definition["conversionCRDs"], definition["sideEffects"] = []string{crd.Name}, "None"
			definition["admissionReviewVersions"] = conversion.Webhook.ConversionReviewVersions
		}
	}
	return definitions
}

package manifests

import (
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/gopf-dev/gopf/internal/data/jsondoc"
)

// olmDeployment serves the certificate that OLM mounts. As no ca.crt comes with it,
// the operator leaves the webhook configurations to OLM.
func olmDeployment(p Program, image string) *appsv1.Deployment {
	p.Webhooks.Args = []string{"--webhook-namespace=$(POD_NAMESPACE)", "--webhook-cert-dir=/tmp/k8s-webhook-server/serving-certs"}
	// OLM's one Service has only ready Pods, so readiness must not wait for a listing that takes conversion.
	if p.hasWebhooks() {
		p.Edits = slices.Insert(slices.Clone(p.Edits), 0, func(d *appsv1.Deployment) {
			operatorIn(d).ReadinessProbe.HTTPGet.HTTPHeaders = admissionHeaders()
		})
	}
	d := deployment(p, image)
	if c := operatorIn(d); !slices.ContainsFunc(c.Env, func(v corev1.EnvVar) bool { return v.Name == "POD_NAMESPACE" }) {
		c.Env = slices.Insert(c.Env, 0, corev1.EnvVar{
			Name: "POD_NAMESPACE", ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.namespace"}},
		})
	}
	return d
}

// carriedOver are the fields that OLM spells as a webhook configuration does.
var carriedOver = []string{
	"admissionReviewVersions", "failurePolicy", "matchPolicy", "objectSelector", "reinvocationPolicy", "rules", "sideEffects", "timeoutSeconds",
}

// webhookDefinitions restates the webhooks in the terms of a ClusterServiceVersion.
func webhookDefinitions(p Program) []jsondoc.Doc {
	definitions := []jsondoc.Doc{}
	define := func(webhookType string, name, path any) jsondoc.Doc {
		definitions = append(definitions, jsondoc.Doc{
			"type": webhookType, "generateName": name, "webhookPath": path,
			"deploymentName": Name(p.Name), "containerPort": 443, "targetPort": p.Webhooks.Port,
		})
		return definitions[len(definitions)-1]
	}
	for _, object := range p.Webhooks.Objects {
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
	for _, crd := range p.CRDs {
		if conversion := p.Webhooks.Conversions[groupKindOf(crd)]; conversion != nil {
			definition := define("ConversionWebhook", crd.Name, conversion.Webhook.ClientConfig.Service.Path)
			definition["conversionCRDs"], definition["sideEffects"] = []string{crd.Name}, "None"
			definition["admissionReviewVersions"] = conversion.Webhook.ConversionReviewVersions
		}
	}
	return definitions
}

// BundleWarnings name what a bundle cannot say of a program's webhooks, since a
// ClusterServiceVersion has no match conditions and no namespace selector.
func BundleWarnings(p Program) (warnings []string) {
	for _, w := range p.Webhooks.Admission {
		switch {
		case w.HasOwnConditions:
			warnings = append(warnings, "OLM drops the match conditions and namespace selector of "+w.Name+", so its handler gets the requests that they leave out")
		case w.FailsClosed && len(w.MatchConditions) > 0:
			warnings = append(warnings, "OLM drops the match conditions of "+w.Name+
				", so while the operator is down it also refuses changes to finalizers, and requests in exempt and unserved namespaces: consider handler.FailOpen()")
		}
		if w.FailsClosed && w.MatchesPod(labels(p)) {
			warnings = append(warnings, "under OLM, "+w.Name+" is also asked about the operator's own Pods, which then cannot start while none is running: "+
				"give it handler.FailOpen() or a label filter")
		}
	}
	return warnings
}

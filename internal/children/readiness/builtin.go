package readiness

import (
	"cmp"
	"fmt"

	"github.com/tidwall/gjson"
)

const (
	failed    = "it has failed"
	noAddress = "its load balancer has no address yet"
	noPods    = "its Pods cannot be made"
)

// rules are keyed by kind and group. An object that passes its rule must pass kstatus too.
var rules = map[string]func(object) string{
	"Pod":                                 pod,
	"Job.batch":                           job,
	"Service":                             service,
	"Secret":                              secret,
	"PersistentVolume":                    volume,
	"HorizontalPodAutoscaler.autoscaling": autoscaler,

	"Deployment.apps": func(o object) string { return o.when("ReplicaFailure", "True", noPods) },
	"ReplicaSet.apps": func(o object) string { return o.when("ReplicaFailure", "True", noPods) },
	"StatefulSet.apps": func(o object) string {
		if o.Get("spec.minReadySeconds").Int() > 0 {
			return o.enough("status.availableReplicas", "spec.replicas", "Pods are available")
		}
		return o.enough("status.readyReplicas", "spec.replicas", "Pods are ready")
	},
	"ReplicationController": func(o object) string {
		return cmp.Or(o.when("ReplicaFailure", "True", noPods), o.enough("status.availableReplicas", "spec.replicas", "Pods are available"))
	},
	"PodDisruptionBudget.policy": func(o object) string {
		if allowed := o.condition("DisruptionAllowed"); allowed.Get("reason").Str == "SyncFailed" {
			return explained(failed, allowed)
		}
		return cmp.Or(o.has("status.observedGeneration", Unseen), o.enough("status.currentHealthy", "status.desiredHealthy", "Pods are healthy"))
	},
	"PersistentVolumeClaim": func(o object) string {
		return cmp.Or(o.when("ControllerResizeError", "True", "it cannot be resized"), o.when("NodeResizeError", "True", "it cannot be resized"),
			o.when("ModifyVolumeError", "True", "it cannot be modified"))
	},
	"VolumeAttachment.storage.k8s.io": func(o object) string {
		if o.Get("status.attached").Bool() {
			return ""
		}
		return explained("it is not attached", o.Get("status.attachError"))
	},
	"CertificateSigningRequest.certificates.k8s.io": func(o object) string {
		return cmp.Or(o.when("Denied", "True", "it was denied"), o.when("Failed", "True", failed),
			o.needs("Approved", "it is not approved yet"), o.has("status.certificate", "it is not signed yet"))
	},
	"PodCertificateRequest.certificates.k8s.io": func(o object) string {
		return cmp.Or(o.when("Denied", "True", "it was denied"), o.when("Failed", "True", failed), o.needs("Issued", "it is not signed yet"))
	},
	"StorageVersionMigration.storagemigration.k8s.io": func(o object) string {
		return cmp.Or(o.when("Failed", "True", failed), o.needs("Succeeded", "it has not completed"))
	},
	"Node":                                    func(o object) string { return o.needs("Ready", "its kubelet is not ready") },
	"Ingress.networking.k8s.io":               func(o object) string { return o.has("status.loadBalancer.ingress.0", noAddress) },
	"ServiceCIDR.networking.k8s.io":           func(o object) string { return o.needs("Ready", "it is not in service") },
	"ResourceClaim.resource.k8s.io":           func(o object) string { return o.has("status.allocation", "it is not allocated yet") },
	"APIService.apiregistration.k8s.io":       func(o object) string { return o.needs("Available", "it is not available") },
	"FlowSchema.flowcontrol.apiserver.k8s.io": func(o object) string { return o.when("Dangling", "True", "its priority level is missing") },
}

func job(o object) string {
	if o.is("Complete", "True") {
		return ""
	}
	return cmp.Or(o.when("Failed", "True", failed), o.when("FailureTarget", "True", failed), o.when("Suspended", "True", "it is suspended"),
		o.has("status.startTime", "it has not started"), "it has not completed")
}

func pod(o object) string {
	phase := o.Get("status.phase").Str
	if phase == "Succeeded" || phase == "Running" && o.is("Ready", "True") {
		return ""
	}
	for _, list := range []string{"status.initContainerStatuses", "status.containerStatuses"} {
		for _, container := range o.Get(list).Array() {
			name, state := container.Get("name").Str, container.Get("state")
			if code := state.Get("terminated.exitCode").Int(); phase == "Failed" && code != 0 {
				return explained(fmt.Sprintf("%s: container %s exited with %d", failed, name, code), state.Get("terminated"))
			}
			if waiting := state.Get("waiting"); phase != "Failed" && waiting.Exists() && waiting.Get("reason").Str != "PodInitializing" {
				return explained("container "+name+" is waiting", waiting)
			}
		}
	}
	switch phase {
	case "Failed":
		return explained(failed, o.Get("status"))
	case "Unknown":
		return "its node cannot be reached"
	}
	return o.when("PodScheduled", "False", "it is not scheduled")
}

func service(o object) string {
	if o.Get("spec.type").Str != "LoadBalancer" {
		return ""
	}
	return o.has("status.loadBalancer.ingress.0", noAddress)
}

func secret(o object) string {
	if o.Get("type").Str != "kubernetes.io/service-account-token" {
		return ""
	}
	return o.has("data.token", "it has no token yet")
}

func volume(o object) string {
	phase := cmp.Or(o.Get("status.phase").Str, "Pending")
	if phase == "Available" || phase == "Bound" {
		return ""
	}
	return explained("its phase is "+phase, o.Get("status"))
}

func autoscaler(o object) string {
	if conditions := o.Get(`metadata.annotations.autoscaling\.alpha\.kubernetes\.io/conditions`); conditions.Exists() { // autoscaling/v1
		o = object{gjson.Parse(`{"status":{"conditions":` + conditions.Str + "}}")}
	}
	if lacks := o.needs("AbleToScale", "it cannot scale its target"); lacks != "" || o.condition("ScalingActive").Get("reason").Str == "ScalingDisabled" {
		return lacks
	}
	return o.when("ScalingActive", "False", "it cannot compute a scale")
}

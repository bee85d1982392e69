package commands

import (
	"flag"
	"os"
	"path/filepath"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/internal/bed"
)

func withOperatorContainer(edit func(*corev1.Container)) runtime.Option {
	return runtime.WithDeployment(func(d *appsv1.Deployment) { edit(&d.Spec.Template.Spec.Containers[0]) })
}

func makesWidgets(op *runtime.Operator) { bed.Widgets(op).OnCreate("make", nothing) }

func TestWithDeployment(t *testing.T) {
	b := bed.New(t)
	secret := corev1.EnvVar{Name: "DSN", Value: "postgres://db"}
	program := inProcess(t, bed.Name, makesWidgets,
		withOperatorContainer(func(c *corev1.Container) { c.Image, c.Env = "own:v1", []corev1.EnvVar{secret} }),
		runtime.WithDeployment(func(d *appsv1.Deployment) { d.Spec.Replicas = new(int32(3)) }))
	stdout, stderr, _ := program("manifests")
	d := parse(b, stdout).deployment()
	pod := d.Spec.Template.Spec
	b.Equal("the edits", []any{*d.Spec.Replicas, pod.Containers[0].Image, pod.Containers[0].Env, stderr}, []any{int32(3), "own:v1", []corev1.EnvVar{secret}, ""})
	b.Equal("the temporary directory", pod.Containers[0].VolumeMounts, []corev1.VolumeMount{{Name: pod.Volumes[0].Name, MountPath: "/tmp"}})
	b.Equal("its volume", pod.Volumes[0].EmptyDir, &corev1.EmptyDirVolumeSource{})

	d = parse(b, program.ok(t, "manifests", "--image", "given", "--replicas", "2")).deployment()
	b.Equal("flags", []any{*d.Spec.Replicas, d.Spec.Template.Spec.Containers[0].Image}, []any{int32(2), "given"})

	dir := t.TempDir()
	program.ok(t, "manifests", "--olm", dir, "--image", "given")
	text, err := os.ReadFile(filepath.Join(dir, "manifests", "test-example-com.clusterserviceversion.yaml"))
	b.Must(err)
	b.Contains(string(text), "value: postgres://db", "name: POD_NAMESPACE", "replicas: 3", "mountPath: /tmp")

	own := []corev1.VolumeMount{{Name: "mine", MountPath: "/tmp/"}}
	mounting := inProcess(t, bed.Name, makesWidgets, withOperatorContainer(func(c *corev1.Container) { c.VolumeMounts = own }))
	b.Equal("the program's own /tmp", parse(b, mounting.ok(t, "manifests")).deployment().Spec.Template.Spec.Containers[0].VolumeMounts, own)

	for want, edit := range map[string]func(*appsv1.Deployment){
		"was given nil":                  nil,
		"removes or renames":             func(d *appsv1.Deployment) { d.Spec.Template.Spec.Containers = []corev1.Container{{Name: "manager"}} },
		"the other objects refer to":     func(d *appsv1.Deployment) { d.Namespace = "elsewhere" },
		"takes the label app.kubernetes": func(d *appsv1.Deployment) { d.Spec.Template.Labels = map[string]string{"team": "a"} },
	} {
		b.Contains(inProcess(t, bed.Name, makesWidgets, runtime.WithDeployment(edit)).fails(t, 1, "manifests"), "WithDeployment", want)
	}
}

func TestManifestsTurnTheProgramsDefaultsOff(t *testing.T) {
	b := bed.New(t)
	program := inProcess(t, bed.Name, makesWidgets, runtime.WithSharding(), runtime.WithNamespaceSelector("team=a"))
	b.Contains(program.ok(t, "manifests", "--shard=false", "--namespace-selector="), "- --leader-elect\n", "- --shard=false\n", "- --namespace-selector=\n")
}

func TestProgramsOwnFlags(t *testing.T) {
	b := bed.New(t)
	var flags *flag.FlagSet
	program := inProcess(t, bed.Name, func(op *runtime.Operator) {
		flags = op.Flags()
		flags.String("dsn", "", "where the database is")
		flags.Bool("dry", false, "")
		flags.Int("pool", 4, "")
		flags.Bool("notify", false, "")
	})
	b.Contains(program.ok(t, "run", "--help"), "--dsn string", "where the database is")
	b.Contains(program.fails(t, 2, "--dsn", "postgres://db", "--dry", "--log-format", "stop here"), "stop here")
	given := map[string]string{}
	flags.Visit(func(f *flag.Flag) { given[f.Name] = f.Value.String() })
	b.Equal("the flags that were given", given, map[string]string{"dsn": "postgres://db", "dry": "true"})
	b.Contains(program.fails(t, 2, "-notify", "-pool=5", "-dsn", "-dry", "--log-format", "stop here"), "stop here")
	flags.VisitAll(func(f *flag.Flag) { given[f.Name] = f.Value.String() })
	b.Equal("the flags with one dash", given, map[string]string{"dsn": "-dry", "dry": "false", "notify": "true", "pool": "5"})
	b.Contains(program.fails(t, 2, "run", "--pool", "many"), `"many" for "--pool"`)
	b.Contains(program.fails(t, 2, "manifests", "--dsn", "a"), "unknown flag")
	for _, taken := range []string{"workers", "v", "help"} {
		clashing := inProcess(t, bed.Name, func(op *runtime.Operator) { op.Flags().String(taken, "", "") })
		b.Contains(clashing.fails(t, 1, "run"), `"`+taken+`", which is one of gopf's`)
	}
}

// Package operatortest tests operators with plain go test, on a real API server.
//
// [Main] is the package's TestMain. [Start] runs an operator in a namespace of the
// test's own, and returns an [Env] to apply objects, wait, move the clock, restart
// the operator, and list its calls and writes. [Crash] runs a scenario once for
// each point where the operator could die, and compares the outcomes. [Invoke]
// calls one handler with no cluster.
//
// The cluster is etcd, kube-apiserver and the garbage collector, on loopback. It
// has no nodes, so no Pod runs. No kubeconfig is read.
package operatortest

package object_test

import (
	"fmt"
	"testing"

	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/object"
)

func BenchmarkEssenceAmongKopfRecords(b *testing.B) {
	for _, count := range []int{500, 5000} {
		annotations := jsondoc.Doc{}
		for i := range count {
			annotations[fmt.Sprint("example.com/", i)] = `{"started":0}`
		}
		o, err := object.Parser{}.Parse(jsondoc.Text(jsondoc.Doc{"metadata": jsondoc.Doc{"annotations": annotations}}))
		if err != nil {
			b.Fatal(err)
		}
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			for b.Loop() {
				o.Essence()
			}
		})
	}
}

// Olmcheck runs operator-framework's validators on the bundles in the directories
// that it is given. It is a module of its own, so that gopf does not depend on them.
package main

import (
	"fmt"
	"os"

	"github.com/operator-framework/api/pkg/manifests"
	"github.com/operator-framework/api/pkg/validation"
)

func main() {
	validators := validation.DefaultBundleValidators.WithValidators(
		validation.ObjectValidator, validation.GoodPracticesValidator, validation.AlphaDeprecatedAPIsValidator,
		validation.StandardCapabilitiesValidator, validation.StandardCategoriesValidator,
	)
	code := 0
	for _, dir := range os.Args[1:] {
		bundle, err := manifests.GetBundleFromDir(dir)
		if err != nil {
			fmt.Printf("%s: %v\n", dir, err)
			code = 1
			continue
		}
		for _, result := range validators.Validate(bundle.ObjectsToValidate()...) {
			for _, problem := range append(result.Errors, result.Warnings...) {
				fmt.Printf("%s: %v\n", dir, problem)
			}
			if result.HasError() {
				code = 1
			}
		}
	}
	os.Exit(code)
}

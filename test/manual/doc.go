// Package manual tests that the README and the pages under docs/ are true.
//
// It takes the commands out of the pages themselves, and runs them in a fresh copy of the
// checkout against the simulator and a real Redis. Only the examples' addresses, paths and
// secrets are replaced. The pages keep to three conventions:
//
//   - Each command in an sh block is run, unless notRun gives the reason why it cannot be.
//   - A text block after an sh block is what those commands print. "…" stands for any text.
//   - A yaml or hcl block whose first line is "# FILE" is added to that file.
//
// The README's Terraform apply runs when PVEGATE_TEST_TOFU and PVEGATE_TEST_BPG name the
// programs, as in test/realclients.
package manual

// Recurses until the runtime has moved its stack several times. Importing C makes it a dynamic program.
package main

import "C"
import "fmt"

//go:noinline
func descend(depth int) int {
	if depth == 0 {
		return 0
	}
	return descend(depth-1) + 1
}

func main() {
	fmt.Println(descend(100000))
}

package httpapi

import "net/http"

// Operations lists the method and the pattern of all that h serves, from the router itself.
func Operations(h http.Handler) (operations [][2]string) {
	for pattern, rt := range h.(*router).routes {
		for method := range rt.spanNames {
			operations = append(operations, [2]string{method, pattern})
		}
	}
	return operations
}

package limits

// RefusalError says which limit or guard stands in a request's way.
type RefusalError string

func (e RefusalError) Error() string { return string(e) }

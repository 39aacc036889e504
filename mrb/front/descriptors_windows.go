package front

import "math"

// descriptorLimit is none: Windows sets no such limit.
func descriptorLimit() int { return math.MaxInt32 }

func growDescriptorTable() {}

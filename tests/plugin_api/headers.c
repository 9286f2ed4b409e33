/* The ABI compiles as strict C11, and the structs without a struct_size keep their layout. */
#include <redraft/plugin.h>

_Static_assert(sizeof(rd_text) == 16, "rd_text is frozen");
_Static_assert(sizeof(rd_value) == 24, "rd_value is frozen");
_Static_assert(offsetof(rd_value, as) == 8, "rd_value is frozen");
_Static_assert(sizeof(rd_field) == 40, "rd_field is frozen");
_Static_assert(sizeof(rd_owner) == 24, "rd_owner is frozen");

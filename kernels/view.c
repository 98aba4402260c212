#include "kernels/view.h"

#include <stdlib.h>
#include <string.h>

int64_t shape_count(const Shape *shape) {
    int64_t count = 1;
    for (int axis = 0; axis < shape->rank; axis++)
        count *= shape->dims[axis];
    return count;
}

bool shape_equal(const Shape *a, const Shape *b) {
    return a->rank == b->rank && memcmp(a->dims, b->dims, (size_t)a->rank * sizeof a->dims[0]) == 0;
}

View view_dense(void *data, Element element, const Shape *shape) {
    View view = {.data = data, .element = element, .shape = *shape};
    int64_t stride = 1;
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        view.strides[axis] = stride;
        stride *= shape->dims[axis];
    }
    return view;
}

View view_broadcast(const View *view, const Shape *shape) {
    View wide = *view;
    wide.shape = *shape;
    for (int axis = 0, source = view->shape.rank - shape->rank; axis < shape->rank; axis++, source++)
        wide.strides[axis] = source < 0 || view->shape.dims[source] == 1 ? 0 : view->strides[source];
    return wide;
}

View view_collapse(const View *view, int first, int count) {
    View narrow = *view;
    for (int axis = first; axis < first + count; axis++)
        narrow.shape.dims[axis] = 1;
    return narrow;
}

void view_axis_order(const View *view, int order[VIEW_MAX_RANK]) {
    for (int axis = 0; axis < view->shape.rank; axis++) {
        int place = axis;
        for (; place > 0 && llabs(view->strides[order[place - 1]]) < llabs(view->strides[axis]); place--)
            order[place] = order[place - 1];
        order[place] = axis;
    }
}

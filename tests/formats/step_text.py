"""STEP (AP214) text for boxes and for assemblies that place them."""

from itertools import product

import numpy as np

MODEL_UNITS = {"mm": ".MILLI.", "m": "$"}


class Step:
    def __init__(self):
        self.entities = []
        self.application = self.add("APPLICATION_CONTEXT('automotive design')")

    def add(self, entity):
        self.entities.append(entity)
        return f"#{len(self.entities)}"

    def data(self):
        header = (
            "FILE_DESCRIPTION((''),'2;1');\nFILE_NAME('','',(''),(''),'','','');\nFILE_SCHEMA(('AUTOMOTIVE_DESIGN'));"
        )
        body = "\n".join(f"#{number}={entity};" for number, entity in enumerate(self.entities, 1))
        return f"ISO-10303-21;\nHEADER;\n{header}\nENDSEC;\nDATA;\n{body}\nENDSEC;\nEND-ISO-10303-21;\n".encode()

    def box(self, name, size, unit="mm"):
        """A product whose one solid runs from its origin to `size`, in its own unit."""
        corners = {key: np.multiply(key, size) for key in product((0, 1), repeat=3)}
        vertices = {key: self.add(f"VERTEX_POINT('',{self._point(place)})") for key, place in corners.items()}
        edges, faces, axes = {}, [], np.eye(3, dtype=int)
        for low, axis in product(corners, range(3)):
            if not low[axis]:
                high = tuple(low + axes[axis])
                vector = self.add(f"VECTOR('',{self._direction(axes[axis])},1.)")
                line = self.add(f"LINE('',{self._point(corners[low])},{vector})")
                edges[low, high] = self.add(f"EDGE_CURVE('',{vertices[low]},{vertices[high]},{line},.T.)")
        for axis, side in product(range(3), (0, 1)):
            u, v = np.roll(axes, -axis, axis=0)[1:][:: 1 if side else -1]
            ring = [tuple(axes[axis] * side + step) for step in (0, u, u + v, v)]
            uses = [
                self.add(f"ORIENTED_EDGE('',*,*,{edges[min(a, b), max(a, b)]},{'.T.' if a < b else '.F.'})")
                for a, b in zip(ring, ring[1:] + ring[:1], strict=True)
            ]
            loop = self.add(f"EDGE_LOOP('',({','.join(uses)}))")
            bound = self.add(f"FACE_OUTER_BOUND('',{loop},.T.)")
            plane = self.add(f"PLANE('',{self._frame(corners[ring[0]], np.cross(u, v), u)})")
            faces.append(self.add(f"ADVANCED_FACE('',({bound}),{plane},.T.)"))
        shell = self.add(f"CLOSED_SHELL('',({','.join(faces)}))")
        solid = self.add(f"MANIFOLD_SOLID_BREP('',{shell})")
        return self._product(name, "ADVANCED_BREP_SHAPE_REPRESENTATION", [solid], unit)

    def assembly(self, name, members, unit="mm"):
        """A product that holds each (product, T_assembly_member), with the translation in the assembly's unit."""
        frames = [self._frame(T[:3, 3], T[:3, 2], T[:3, 0]) for _, T in members]
        whole = definition, shape, _ = self._product(name, "SHAPE_REPRESENTATION", frames, unit)
        for ((member, member_shape, origin), _), frame in zip(members, frames, strict=True):
            use = self.add(f"NEXT_ASSEMBLY_USAGE_OCCURRENCE('{frame[1:]}','','',{definition},{member},$)")
            used = self.add(f"PRODUCT_DEFINITION_SHAPE('','',{use})")
            move = self.add(f"ITEM_DEFINED_TRANSFORMATION('','',{origin},{frame})")
            link = self.add(
                f"(REPRESENTATION_RELATIONSHIP('','',{member_shape},{shape})"
                f"REPRESENTATION_RELATIONSHIP_WITH_TRANSFORMATION({move})SHAPE_REPRESENTATION_RELATIONSHIP())"
            )
            self.add(f"CONTEXT_DEPENDENT_SHAPE_REPRESENTATION({link},{used})")
        return whole

    def elsewhere(self, name, filename):
        """A product whose shape is in another file, as CAD programs write it when each part is saved by itself."""
        whole = definition, _, _ = self._product(name, "SHAPE_REPRESENTATION", [], "mm")
        kind = self.add("DOCUMENT_TYPE('')")
        file = self.add(f"DOCUMENT_FILE('{filename}','',$,{kind},'',$)")
        self.add(f"DOCUMENT_REPRESENTATION_TYPE('digital',{file})")
        self.add(f"APPLIED_DOCUMENT_REFERENCE({file},'',({definition}))")
        return whole

    def _product(self, name, representation, items, unit):
        context = self.add(f"PRODUCT_CONTEXT('',{self.application},'mechanical')")
        thing = self.add(f"PRODUCT('{name}','{name}','',({context}))")
        version = self.add(f"PRODUCT_DEFINITION_FORMATION('','',{thing})")
        stage = self.add(f"PRODUCT_DEFINITION_CONTEXT('part definition',{self.application},'design')")
        definition = self.add(f"PRODUCT_DEFINITION('design','',{version},{stage})")
        shaped = self.add(f"PRODUCT_DEFINITION_SHAPE('','',{definition})")
        origin = self._frame((0, 0, 0), (0, 0, 1), (1, 0, 0))
        shape = self.add(f"{representation}('',({','.join([origin, *items])}),{self._space(unit)})")
        self.add(f"SHAPE_DEFINITION_REPRESENTATION({shaped},{shape})")
        return definition, shape, origin

    def _space(self, unit):
        length = self.add(f"(LENGTH_UNIT()NAMED_UNIT(*)SI_UNIT({MODEL_UNITS.get(unit, '.MILLI.')},.METRE.))")
        if unit == "inch":
            factor = self.add(f"LENGTH_MEASURE_WITH_UNIT(LENGTH_MEASURE(25.4),{length})")
            exponents = self.add("DIMENSIONAL_EXPONENTS(1.,0.,0.,0.,0.,0.,0.)")
            length = self.add(f"(CONVERSION_BASED_UNIT('INCH',{factor})LENGTH_UNIT()NAMED_UNIT({exponents}))")
        angle = self.add("(NAMED_UNIT(*)PLANE_ANGLE_UNIT()SI_UNIT($,.RADIAN.))")
        return self.add(
            f"(GEOMETRIC_REPRESENTATION_CONTEXT(3)GLOBAL_UNIT_ASSIGNED_CONTEXT(({length},{angle}))"
            "REPRESENTATION_CONTEXT('',''))"
        )

    def _frame(self, origin, z, x):
        return self.add(f"AXIS2_PLACEMENT_3D('',{self._point(origin)},{self._direction(z)},{self._direction(x)})")

    def _point(self, place):
        return self.add(f"CARTESIAN_POINT('',{_numbers(place)})")

    def _direction(self, along):
        return self.add(f"DIRECTION('',{_numbers(along)})")


def _numbers(values):
    return f"({','.join(f'{value:.12f}' for value in values)})"

// Four floats that are loaded or stored at once, and are worked on in an array.

FUNCTION void unpack(float4 quad, float* to) {
  to[0] = quad.x;
  to[1] = quad.y;
  to[2] = quad.z;
  to[3] = quad.w;
}

FUNCTION float4 pack(const float* from) {
  return make_float4(from[0], from[1], from[2], from[3]);
}

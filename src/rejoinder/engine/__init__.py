"""Running a trained model for its replies: any system on torch, or the everyday ones in int8 on ONNX Runtime."""
